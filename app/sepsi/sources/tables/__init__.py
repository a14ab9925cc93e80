"""Tables, as people and warehouses save them."""
