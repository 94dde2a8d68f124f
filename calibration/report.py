"""The rates as Markdown tables."""


def _cell(tally):
    if tally is None or not any(tally.answered):
        return ""
    rate = f"{100 * tally.rate:.1f}"
    if tally.is_over:
        return f"**{rate}**"
    if tally.is_warned:
        return f"{rate} w"
    return rate + " ?" * (tally.rate > tally.limit)


def table(results):
    """For the studies of one group, each with its tallies."""
    tests = list(dict.fromkeys(test for _, tallies in results for test in tallies))
    rows = [[results[0][0].group, "limit", *tests], ["---"] + ["--:"] * (len(tests) + 1)]
    for study, tallies in results:
        cells = (_cell(tallies.get(test)) for test in tests)
        rows.append([study.name, f"{100 * study.limit:.0f}", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def faults(study, tallies):
    """A sentence for each test that rejects too often, with no warning."""
    return [
        "{}, {}: {} rejects {:.1%} ± {:.1%} in silence".format(study.group, study.name, test, *tally.silent_rate())
        for test, tally in tallies.items()
        if tally.is_over
    ]
