"""Housekeeping through the API, as an admin."""


def _send(api, method, path, body, status):
    if not hasattr(api, "admin"):
        api.admin = api.token("admin", api.root.rpartition("/")[2])
    response = api.http.request(method, f"{api.root}/{path}", json=body, headers=api.admin)
    assert response.status_code == status, response.text
    return response.json()


def edit(api, action, status=200, **fields):
    return _send(api, "POST", "housekeeping", {"action": action, **fields}, status)


def put_rules(api, rules, status=200):
    return _send(api, "PUT", "rules", {"rules": rules}, status)


def outcomes(comparison):
    return comparison["verdict"], {row["benchmark"]: row["outcome"] for row in comparison["rows"]}
