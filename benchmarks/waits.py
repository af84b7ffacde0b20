"""Waits under first come, first served, from theory. Sizes have a mean of 1 unless stated."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats


class Waits(NamedTuple):
    mean: float  # of the jobs served
    times: np.ndarray
    within: np.ndarray  # the share of the jobs offered that are served within each of those

    def percentile(self, rank, served=True):
        """Of the jobs served, or else of all."""
        return float(
            np.interp(rank / 100 * (self.within[-1] if served else 1), self.within, self.times)
        )


def pool(rate, servers, patience=np.inf):
    """Erlang C, or with a mean patience Erlang A, from the density of the wait that is offered."""
    longest = min(40 * patience, 40 / (servers - rate) if rate < servers else np.inf)
    edges = np.linspace(0, longest, 200_001)
    times = (edges[1:] + edges[:-1]) / 2
    joined = times if patience == np.inf else -patience * np.expm1(-times / patience)
    offered = rate * np.exp(rate * joined - servers * times) * edges[1]
    at_once = stats.poisson.cdf(servers - 1, rate) / stats.poisson.pmf(servers - 1, rate)
    served = offered * np.exp(-times / patience)
    within = np.append(at_once, served).cumsum() / (at_once + offered.sum())
    return Waits(times @ served / (at_once + served.sum()), edges, within)


def one_server(rate, sizes):
    """M/G/1: Pollaczek and Khinchine's mean, and their geometric sum of residual sizes."""
    step, count = 0.01, 2**21
    times = step * np.arange(count)
    residual = sizes.sf(times) * step
    residual[0] /= 2
    chances = np.fft.irfft((1 - rate) / (1 - rate * np.fft.rfft(residual, 2 * count)))[:count]
    within = np.append(chances.cumsum(), 1)
    return Waits(rate * sizes.moment(2) / (2 * (1 - rate)), np.append(times, np.inf), within)


def bursts(rate, on, off, most=1500):
    """One server with Poisson arrivals in exponential bursts, from the chain of both."""
    up, down = np.eye(most, k=1), np.eye(most, k=-1)
    moves = np.block([[down + rate * up, np.eye(most) / on], [np.eye(most) / off, down]])
    balance = (moves - np.diag(moves.sum(axis=1))).T
    balance[0] = 1
    met = linalg.solve(balance, np.eye(2 * most)[0])[:most]  # by arrivals, which come in bursts
    return _behind(met / met.sum(), 1, 1)


def day(rate, hours, servers, size, most=150):
    """A pool that starts empty and has arrivals for a while, from its transient chain."""
    busy = np.minimum(np.arange(1, most), servers)
    moves = rate * np.eye(most, k=1) + np.diag(busy / size, k=-1)
    # The exponential of this matrix holds the integral of the chain's own.
    both = np.block(
        [[moves - np.diag(moves.sum(axis=1)), np.eye(most)], [np.zeros((most, 2 * most))]]
    )
    return _behind(linalg.expm(both * hours)[0, most:] / hours, servers, servers / size)


def _behind(met, servers, rate):
    """The waits of jobs that meet n others with these chances, where one leaves at this rate."""
    ahead = np.maximum(np.arange(len(met)) - servers + 1, 0)
    times = np.linspace(0, ahead[-1] / rate, 4001)
    return Waits(
        met @ ahead / rate, times, stats.poisson.sf(ahead - 1, rate * times[:, None]) @ met
    )
