"""Lets two schedules of a kernel race on its real launches, where no model can tell which is faster.

Both give the same bits for the same tasks. Now and then comes a *heat*: each schedule takes one of two neighbouring
slices, which are about as much work. The one that has lately taken less time then does a *lap* of many slices. Slices
grow until they take long enough to say something. Heats grow rarer as they add up, and soon where one leads by half, so
the loser's cost fades. Threads share the score without a lock, as any value will do. A run of one task leaves its time,
with its entrant in the last bit, for the next to pair. A third schedule races the first two's race.
"""

from collections.abc import Sequence

from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.writing.assembler import Assembler

_CERTAIN_HEATS = 16
"""After this many, a lap starts with the next with a chance of this many in their number."""
_RAREST = 256
_SLICES_IN_A_LAP = 32
_SLICES_IN_A_SECOND = 5_000
"""A shorter slice would mostly time wide vectors waking up after scalar code."""
_MOST_LEAD = 2
"""A thread that was interrupted counts as at most this many times slower."""
_PARAMETERS = "ptr %slots, i64 %first, i64 %last, ptr %worker"


def entrants(count: int) -> list[str]:
    """The names of the functions of that many schedules."""
    return ["run"] if count == 1 else [f"entrant{number}" for number in range(count)]


def races(isa: Isa, declarations: dict[str, str], count: int) -> list[str]:
    """Functions that choose among the `entrants`. The last is `@run`."""
    (earlier, *later), texts = entrants(count), []
    for entrant in later:
        name = "run" if entrant is later[-1] else f"{entrant}.race"
        texts.append(_race(isa, declarations, name, (earlier, entrant)))
        earlier = name
    return texts


def _race(isa: Isa, declarations: dict[str, str], name: str, pair: tuple[str, str]) -> str:
    asm, board = Assembler(declarations), f"@{name}.score"
    declarations[board] = f"{board} = internal global [5 x i64] [i64 0, i64 0, i64 0, i64 1, i64 0], align 64"
    cells = [asm.let(f"getelementptr i64, ptr {board}, i64 {index}") for index in range(5)]
    asm.jump(head := asm.fresh("lap"))
    asm.start(head)
    reached = asm.phi("i64", ("%first", "entry"))
    *times, heats, length, unpaired = (asm.let(f"load atomic i64, ptr {cell} monotonic, align 8") for cell in cells)

    def register(which: str) -> str:
        declarations["register"] = "declare i64 @llvm.read_volatile_register.i64(metadata)"
        return asm.let(f'call i64 @llvm.read_volatile_register.i64(metadata !{{!"{which}"}})')

    def clock() -> str:
        return register("cntvct_el0") if isa.has("neon") else asm.call("i64", "llvm.readcyclecounter")

    def pick(condition: str, a: object, b: object, type: str = "i64") -> str:
        return asm.let(f"select i1 {condition}, {type} {a}, {type} {b}")

    def run(is_second: str, first: str, last: str) -> None:
        entrant = pick(is_second, f"@{pair[1]}", f"@{pair[0]}", "ptr")
        stop_if(asm.let(f"call i32 {entrant}(ptr %slots, i64 {first}, i64 {last}, ptr %worker)"))

    def stop_if(stopped: str) -> None:
        with asm.when(asm.let(f"icmp ne i32 {stopped}, 0"), rare=True):
            asm.do("ret i32 1")
            asm.start(asm.fresh("never"))

    def timed(is_second: str, first: str, last: str) -> str:
        start = clock()
        run(is_second, first, last)
        return asm.i64("smax", asm.i64("sub", clock(), start), 1)

    def store(cell: str, value: object) -> None:
        asm.do(f"store atomic i64 {value}, ptr {cell} monotonic, align 8")

    def heat() -> list[str]:
        """Gives the task after it, and whether its slices were too short to count."""
        size = pick(resumes, 1, asm.i64("smax", asm.i64("smin", length, half), 1))
        swaps = asm.let(f"trunc i64 {pick(resumes, unpaired, heats)} to i1")

        def start() -> list[str]:
            middle = asm.i64("add", reached.name, size)
            return [timed(swaps, reached.name, middle), middle]

        def finish() -> list[str]:
            end = asm.i64("add", middle, size)
            return [end, settle(swaps, size, earlier, timed(asm.let(f"xor i1 {swaps}, true"), middle, end))]

        def postpone() -> list[str]:
            store(cells[-1], asm.i64("or", asm.i64("shl", earlier, 1), asm.let(f"zext i1 {swaps} to i64")))
            return [middle, "false"]

        def resume() -> list[str]:
            return [asm.i64("lshr", unpaired, 1), reached.name]

        earlier, middle = asm.either(resumes, ["i64"] * 2, resume, start)
        return asm.either(asm.i64("icmp slt", middle, "%last"), ["i64", "i1"], finish, postpone)

    def leads(score: Sequence[str], taken: Sequence[str]) -> str:
        """Whether the first is quicker by half, both in all and in the last heat."""
        tests = (asm.i64("icmp slt", asm.i64("mul", own, 3), asm.i64("mul", other, 2)) for own, other in (score, taken))
        return asm.let(f"and i1 {', '.join(tests)}")

    def settle(swaps: str, size: str, a: str, b: str) -> str:
        brief = asm.i64("udiv", register("cntfrq_el0") if isa.has("neon") else 3 * 10**9, _SLICES_IN_A_SECOND)
        quicker = asm.i64("smin", a, b)
        is_brief, shorter = asm.i64("icmp slt", quicker, brief), asm.i64("sub", size, asm.i64("lshr", size, 2))

        def weighed(time: str) -> str:
            """A heat in which both were held up counts no more than any other."""
            capped = asm.i64("smin", time, asm.i64("mul", quicker, _MOST_LEAD))
            return asm.i64("udiv", asm.i64("mul", capped, brief), asm.i64("smax", quicker, brief))

        taken = weighed(pick(swaps, b, a)), weighed(pick(swaps, a, b))
        kept = (asm.i64("sub", old, asm.i64("lshr", old, 5)) for old in times)
        score = [asm.i64("add", *pair) for pair in zip(kept, taken, strict=True)]
        is_clear = pick(asm.i64("icmp slt", *score), leads(score, taken), leads(score[::-1], taken[::-1]), "i1")
        skipped = pick(is_clear, asm.i64("shl", asm.i64("smin", heats, _RAREST), 1), 0)
        may_grow = asm.let(f"and i1 {is_brief}, {asm.i64('icmp slt', size, half)}")
        counted = asm.i64("add", heats, pick(may_grow, 0, asm.i64("add", skipped, 1)))
        following = pick(is_brief, asm.i64("smax", asm.i64("shl", size, 1), length), shorter)
        for cell, value in zip(cells, [*score, counted, following, 0], strict=True):
            store(cell, value)
        return may_grow

    def lap() -> list[str]:
        totals = [asm.let(f"load atomic i64, ptr {cell} monotonic, align 8") for cell in cells[:2]]
        slices = asm.i64("smin", asm.i64("smax", heats, _SLICES_IN_A_LAP), _RAREST)
        end = asm.i64("add", first, asm.i64("smin", asm.i64("mul", length, slices), asm.i64("sub", "%last", first)))
        run(asm.i64("icmp sgt", *totals), first, end)
        with asm.when(asm.i64("icmp slt", end, "%last")):  # A lap may be too short to poll for Ctrl-C itself.
            stop_if(asm.let(f"call i32 {asm.let('load ptr, ptr %worker')}(ptr %worker)"))
        return [end]

    resumes = asm.i64("icmp ne", unpaired, 0)
    half = asm.i64("lshr", asm.i64("sub", "%last", reached.name), 1)
    # The upper bits of a product with the golden ratio serve as a random number below 2**16.
    chance = asm.i64("lshr", asm.i64("mul", clock(), -0x61C8864680B583EB), 48)
    odds = asm.i64("mul", chance, asm.i64("smin", heats, _CERTAIN_HEATS * _RAREST))
    is_due = asm.let(f"or i1 {asm.i64('icmp slt', odds, _CERTAIN_HEATS << 16)}, {resumes}")
    is_due = asm.let(f"and i1 {is_due}, {asm.i64('icmp slt', reached.name, '%last')}")
    first, is_growing = asm.either(is_due, ["i64", "i1"], heat, lambda: [reached.name, "false"])
    skips = asm.let(f"or i1 {is_growing}, {asm.i64('icmp sge', first, '%last')}")
    (following,) = asm.either(skips, ["i64"], lambda: [first], lap)
    reached.sources.append((following, asm.block))
    asm.branch(asm.i64("icmp slt", following, "%last"), head, done := asm.fresh("after"))
    asm.start(done)
    asm.do("ret i32 0")
    return asm.define(f"{'internal ' * (name != 'run')}i32 @{name}({_PARAMETERS}) nounwind")
