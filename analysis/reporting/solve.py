"""The tables of the exact solver."""

from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.tables import Table, plain, precise, table
from queuesim.analysis.reporting.units import percent
from queuesim.findings import number


def tables(source: Source, brief: bool) -> list[Table]:
    solved, units = source.solve, source.units
    policies, score, jobs = solved["policies"], units.score, units.job.many
    backlog, loss = plain(f"backlog ({jobs})", "backlog", precise), plain("loss", "loss", percent)
    columns = [plain(units.label(score), score, precise), plain("from the optimum", "gap", percent)]
    columns += [loss] if units.counts_jobs else [backlog, loss]
    columns += [] if brief else [plain("residual", "residual", "{:.0e}".format)]
    columns.append(plain("unsolved", "reason", lambda reason: "see the notes"))
    title = f"Exact {units.score_label}, over {solved['states']:,} states"
    found = [table(title, policies, columns, leading=True)]
    cuts = {name: each["truncation"] for name, each in policies.items() if "truncation" in each}
    columns = [
        plain(f"cut off at ({jobs})", "limits", _limits),
        plain("last change", "change", "{:.2g}".format),
        plain("error left", "error", lambda share: percent(float(f"{share:.2g}"))),
    ]
    found.append(table("Truncation of the queues without buffers", cuts, columns))
    if facts := solved.get("diagnostics"):
        diameter = "infinite" if facts["diameter_is_infinite"] else number(facts["diameter"])
        row = [precise(facts["gain"]), number(facts["span"]), diameter]
        title = "For online learners, with rewards scaled to [0, 1]"
        found.append(Table(title, ["optimal gain", "bias span", "diameter"], [row], labels=0))
    if not brief:
        queues = {(n, q["name"]): q for n, p in policies.items() for q in p.get("queues", ())}
        found.append(table("By queue", queues, [backlog, loss], ("policy", "queue")))
    return found


def _limits(limits: dict[str, int]) -> str:
    return ", ".join(f"{queue} {limit:,}" for queue, limit in limits.items())
