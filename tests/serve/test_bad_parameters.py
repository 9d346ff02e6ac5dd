"""Every route that reads refuses what it cannot honour. They are found in /openapi.json."""

GOOD = {"monitor": "mail", "segment": "all", "quantifier": "auto", "class": "spam"}
BAD = {
    **{name: ["nope", ""] for name in (*GOOD, "against", "since", "until", "window_end")},
    **{name: ["nope"] for name in ("period", "timezone", "final", "firing", "cursor")},
    "every": ["0s", "0m", "-1h", ""],
    "limit": ["-1", "x"],
    "buckets": ["0", "x"],
}


def test_an_unknown_repeated_or_meaningless_parameter_gets_400_and_its_reason(served):
    paths = served.client.get("/openapi.json").json()["paths"]
    routes = {
        path: item["get"].get("parameters", []) for path, item in paths.items() if "get" in item
    }
    assert {"/api/v1/monitors", "/api/v1/current", "/api/v1/compare"} <= routes.keys()
    accepted = []
    for path, parameters in routes.items():
        names = [each["name"] for each in parameters]
        needed = {each["name"]: GOOD[each["name"]] for each in parameters if each["required"]}
        queries = [[*needed.items(), ("x", "1")]]
        queries += [[*needed.items(), *[(name, GOOD[name])] * 2] for name in names if name in GOOD]
        queries += [
            [*(needed | {name: bad}).items()] for name in names for bad in BAD.get(name, ())
        ]
        for query in queries:
            response = served.client.get(path, params=query)
            # Not refused for another cause: the reason names the parameter or its value.
            reason = response.json()["detail"] if response.status_code == 400 else ""
            if not any(name in reason or repr(value) in reason for name, value in query):
                accepted.append((str(response.url), response.status_code, reason))
    assert accepted == []
