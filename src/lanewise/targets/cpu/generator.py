"""From the front end's IR to explicit vector LLVM IR, with the two functions that `abi.py` describes."""

from collections.abc import Sequence

import llvmlite.binding as llvm

from lanewise.analysis.notes import notes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function
from lanewise.transforms.options import Options

from .abi import CpuModule
from .bodies.groups import Groups
from .bodies.race import entrants, races
from .bodies.rows import Rows
from .isa import Isa
from .memory.tallies import tallies
from .pipeline import optimise
from .planning.pricing import stretch_length
from .writing.frame import Frame
from .writing.guard import plan

_RIVALS = {"": "1", "resume": "with lanes that do not wait in nested loops", "sift": "with idle passes sifted out"}


def generate(function: Function, assumptions: Assumptions, isa: Isa, options: Options) -> CpuModule:
    draft = optimise(function, assumptions, isa, options)
    schedules: Sequence[Rows | Groups] = draft.schedules()
    pricer = draft.pricer
    main, prepared, is_forced = schedules[0], pricer.tables.function, "long" in options.forced
    texts, frames = [], [Frame(prepared, pricer.tables, options.forced)]
    frames += [frames[0].twin() for _ in schedules[1:]]
    for schedule, frame, name in zip(schedules, frames, entrants(len(frames)), strict=True):
        frame.shares_gathers = is_forced or pricer.has_many_gathers(schedule.shapes, schedule.width)
        frame.stretch = 5 if is_forced else stretch_length(schedule.shapes)
        with tallies(frame):
            schedule.write(frame)
        frame.asm.do("ret i32 0")
        texts.append(frame.text(name))
    declarations = frames[0].declarations
    texts += races(isa, declarations, len(frames))
    # Writing the bodies adds to the assumptions, so the guard comes last.
    texts.append(plan(prepared, assumptions, declarations, main.count_tasks, main.task_cost(pricer)))
    return CpuModule(
        text="\n".join([*texts, *declarations.values(), ""]),
        reports=frames[0].reports,
        scratch_bytes=max(frame.scratch_bytes for frame in frames),
        bounded=all(op.passes is not None for op in prepared.body.walk() if op.code == "loop"),
        function=main.function,
        schedule=_described(schedules),
        notes=lambda: notes(main.function, main.neighbours, side_by_side=main.width > 1),
    )


def _described(schedules: Sequence[Rows | Groups]) -> str:
    main, *rivals = schedules
    others = (_RIVALS[rival.regrouping] for rival in rivals if isinstance(rival, Rows))
    return ", or ".join([str(main), *others]) + " where that is measured to be faster" * bool(rivals)


def optimise_module(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """The code is vectorised and unrolled already. LLVM hoists, forwards stores and puts arrays in registers."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    manager = builder.getModulePassManager()
    manager.run(module, builder)
    # In llvmlite 0.50 another base class hides this method, so closing a manager would leak its passes.
    llvm.newpassmanagers.NewPassManager._dispose(manager)
    manager.detach()
