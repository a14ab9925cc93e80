from tests.support.deployment import SEPTIC, lead_model


def test_the_plain_columns_say_what_is_served(sepsi):
    sepsi.admit("adult")
    sepsi.admit("child", born="2022-01-01")
    for name in ("adult", "child"):
        sepsi.chart(name, 1.5, SEPTIC)
    sepsi.cycle(3)
    query = """SELECT scores.risk, scores.status, child FROM scores JOIN stays ON pk = stay
               WHERE id = %s ORDER BY hour DESC"""
    for name in ("adult", "child"):
        served = sepsi.api.get(f"/v1/encounters/{name}/scores").json()["items"]
        assert {hour["status"] for hour in served} == {"withheld", "ok"}
        assert sepsi.db.execute(query, [name]).fetchall() == [
            (hour["scores"][lead_model()]["value"], hour["status"], name == "child")
            for hour in served
        ]
