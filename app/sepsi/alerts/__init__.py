"""Who is interrupted and when: the policy, episodes, answers and delivery."""
