"""Write the code that adds each row's totals into the table's row for its group."""

from collections.abc import Sequence
from dataclasses import dataclass

from lossmith.engine.backends.ir import Value
from lossmith.engine.backends.job import Job
from lossmith.engine.backends.memory import Scratch, View


@dataclass(frozen=True)
class Tables:
    """A block's totals, as one vector of rows sees them. Without groups, they are one row."""

    job: Job
    start: Value
    size: Value  # the number of groups
    groups: View | None
    rows: Value  # in the vector
    scratch: Scratch

    def of(self, lane: Value) -> Value:
        """Where the totals for this lane's row begin."""
        if self.groups is None:
            return self.start
        how = "sext" if self.groups.layout.dtype.kind == "i" else "zext"
        group = self.groups.moved(lane).item().cast(how, "i64").at_most(self.size - 1)
        return self.start + group * (8 * self.job.length)

    def fold(
        self, totals: Sequence[int], values: Sequence[Value], column: Value | None = None
    ) -> None:
        """Fold in some adjacent totals. Those of one row go side by side, in one instruction."""
        if not values:
            return
        code, lanes = values[0].code, values[0].lanes
        chunks = []
        for first in range(0, len(values), lanes):
            some = [x.to_real("double") for x in values[first : first + lanes]]
            count = 1 << (len(some) - 1).bit_length()
            some += some[:1] * (count - len(some))
            place = self.scratch.take(8 * count * some[0].size)
            for part, registers in enumerate(zip(*(x.registers() for x in some), strict=True)):
                for at, x in enumerate(_transposed(registers), part * lanes):
                    (place + 8 * count * at).store(x)
            sums = sum(j < self.job.sums for j in totals[first : first + lanes])
            chunks.append((place, count, sums, self.job.offsets[totals[first]]))
        with code.loop(0, self.rows) as lane:
            row = self.of(lane.index) + (column * 8 if column else 0)
            for place, count, sums, offset in chunks:
                shape, target = Value(code, "double", count, [""]), row + 8 * offset
                own = (place + lane.index * (8 * count)).load("double", shape)
                held = target.load("double", shape)
                picks = [*range(sums), *range(count + sums, 2 * count)]
                new = (held + own).shuffled(picks, held.at_least(own))
                target.store(
                    new.call("arithmetic.fence")
                )  # a masked store would stall the next row


def _transposed(registers: Sequence[Value]) -> Sequence[Value]:
    """For each lane, its value in each of the registers, whose number is a power of 2."""
    count, size = len(registers), registers[0].lanes
    for bit in (1 << n for n in range(count.bit_length() - 1)):  # swap ever larger squares
        low = [size + k - bit if k & bit else k for k in range(size)]
        high = [size + k if k & bit else k + bit for k in range(size)]
        registers = [
            registers[j & ~bit].shuffled(high if j & bit else low, registers[j | bit])
            for j in range(count)
        ]
    return [x.shuffled(range(at, at + count)) for at in range(0, size, count) for x in registers]
