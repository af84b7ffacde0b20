"""The types of the keys that hold a time."""

from queuesim.model.types import NonNegative, Positive

Time = NonNegative
PositiveTime = Positive
