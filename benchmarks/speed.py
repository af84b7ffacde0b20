"""The same work on queuesim and on its peers, on one core."""

import numpy as np
import peers
from targets import agree, finish, race, report

import queuesim
from queuesim.interfaces.policies import StoredPolicy
from queuesim.model.streams import root
from queuesim.setup import prepare_queues


def longest(state):
    choice, most = queuesim.IDLE, 0
    for queue in range(len(state.lengths)):
        if state.lengths[queue] > most:
            choice, most = queue, state.lengths[queue]
    return choice


def slotted(third="lqf", buffer=None, **keys):
    schedulers = ["serve_q1", "serve_q2", {"kind": third, "name": "third"}]
    return queuesim.Scenario(
        queues=[{"arrivals": rate, "buffer": buffer} for rate in peers.RATES],
        schedulers=schedulers,
        mixtures={"even": dict.fromkeys(["serve_q1", "serve_q2", "third"], 1 / 3)},
        **keys,
    )


def rollouts(third, replications=100, length=50_000):
    problem = prepare_queues(slotted(third)).problem(root(1))
    weights, seeds = np.full((replications, 3), 1 / 3), np.arange(replications)
    return replications * length, lambda: -problem.rollouts(weights, length, seeds).mean()


def mixture(third="lqf", horizon=1e6, replications=20, engine="compiled"):
    """`run` on the mixture alone, as that is all that the peers simulate."""
    setup = prepare_queues(slotted(third))
    scenario = queuesim.Scenario(
        queues=[{"arrivals": rate} for rate in peers.RATES],
        schedulers=[StoredPolicy(setup.policies["even"], setup.system.names)],
        simulate={"horizon": horizon, "replications": replications},
    )
    return horizon * replications, lambda: backlog(scenario, engine)


def single_server(jobs=2e7):
    scenario = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": peers.LOAD}],
        schedulers=["lqf"],
        simulate={"horizon": jobs / peers.LOAD / 20},
    )
    return jobs, lambda: backlog(scenario)


def backlog(scenario, engine="compiled"):
    (policy,) = queuesim.run(scenario, engine=engine).document["policies"].values()
    return policy["backlog"]["mean"]


def rates(contenders, unit, truth, spread):
    """`spread` is the standard deviation of the answer's relative error, times √size."""
    found, raced = {}, race([work for _, work in contenders.values()])
    for (name, (size, _)), (seconds, answer) in zip(contenders.items(), raced, strict=True):
        agree(name, answer, truth, 4 * spread / size**0.5 + 0.002)
        found[name] = size / seconds
        print(f"  {name}: {found[name] / 1e6:.3g} million {unit} a second, backlog {answer:.3f}")
    return found


def peer(function, size):
    return size, lambda: function(size)


def main():
    truth = queuesim.solve(slotted(buffer=40)).document["policies"]["even"]["backlog"]
    speed = rates(
        {
            "rollouts": rollouts("lqf"),
            "rollouts, own scheduler": rollouts(longest),
            "run": mixture(),
            "run, own scheduler": mixture(longest),
            "run on our SimPy engine": mixture(horizon=5e4, replications=2, engine="simpy"),
            "Numba loop": peer(peers.loop_slotted, 10**7),
            "plain SimPy": peer(peers.simpy_slotted, 10**5),
            "Ciw": peer(peers.ciw_slotted, 2 * 10**4),
        },
        "slots",
        truth,
        spread=4,
    )
    report("rollouts' time ÷ the Numba loop's", speed["Numba loop"] / speed["rollouts"], most=1.5)
    report("run ÷ plain SimPy", speed["run"] / speed["plain SimPy"], least=200)
    report("run ÷ Ciw", speed["run"] / speed["Ciw"], least=1000)
    own = speed["run, own scheduler"]
    report("run with a user's scheduler ÷ plain SimPy", own / speed["plain SimPy"], least=100)
    for work in "rollouts", "run":
        ratio = speed[work] / speed[f"{work}, own scheduler"]
        report(f"{work}: a user's scheduler's time ÷ the built-in's", ratio, most=1.5)
    ours = speed["run on our SimPy engine"]
    report("our SimPy engine ÷ plain SimPy", ours / speed["plain SimPy"], least=0.8)

    speed = rates(
        {
            "run": single_server(),
            "cimba": peer(peers.cimba_continuous, 2 * 10**6),
            "Numba loop": peer(peers.loop_continuous, 10**7),
            "plain SimPy": peer(peers.simpy_continuous, 10**5),
            "Ciw": peer(peers.ciw_continuous, 3 * 10**4),
        },
        "jobs",
        truth=peers.LOAD / (1 - peers.LOAD),
        spread=11,
    )
    report("M/M/1: run ÷ cimba", speed["run"] / speed["cimba"], least=3)


if __name__ == "__main__":
    main()
    finish()
