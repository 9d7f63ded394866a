"""Lowers pipelines: their launches and temporaries, and the pipelines that they call, which are inlined."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import count

from sarekc.diagnostics.diagnostic import CompileError, Note, error
from sarekc.diagnostics.span import Call, Span
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Type
from sarekc.lower import budget, launch_views
from sarekc.lower.context import LowerOptions
from sarekc.lower.emitter import NeedsRunTime, Purpose
from sarekc.lower.kernels import KernelLowering
from sarekc.lower.launch_views import Passing, PrivateCopy
from sarekc.lower.schedule import Schedule
from sarekc.lower.types import arguments_of
from sarekc.lower.values import UNIT, Frame, Request, Site, Value, View, source_of
from sarekc.registry.entry import Form
from sarekc.typecheck import typed

_WHAT_A_HOST_DOES = (
    "a pipeline has launches, `for`, `if`, and `let` for numbers and temporaries; "
    "for device code, write `Device.iter 1 (fun _ -> ...)`"
)


class PipelineLowering(KernelLowering):
    """The lowering of a whole program. It works on one pipeline at a time, and lowers kernels as that launches them."""

    def __init__(self, library: Callable[[str], typed.Binding], options: LowerOptions, steps: budget.Budget) -> None:
        super().__init__(library, options, steps)
        self._copies: dict[Hashable, ir.Kernel] = {}
        self._name = ""
        self._schedule = Schedule(self)
        self._callees: set[Span] = set()
        self._own_kernels: dict[Hashable, ir.Kernel] = {}

    def pipeline_of(self, node: typed.Pipeline) -> ir.Pipeline | None:
        self._name, self._schedule = node.name, Schedule(self)
        self.temporaries, self._callees, self._own_kernels = {}, set(), {}
        frame = Frame(None, {})
        with self._entry_point(node), self._on_host(_WHAT_A_HOST_DOES):
            parameters = self._parameters(node.parameters, frame)
            self._add_own_requirements(self._schedule.requirements, node, frame)
            self.pipeline_body = self.out
            self.value(node.body, frame)
            return ir.Pipeline(
                node.name,
                parameters,
                self._schedule.temporaries,
                tuple(self.out.steps),
                node.span,
                requires=self._schedule.requirements.in_order(),
                family=node.family.name if node.family else None,
                callees=frozenset(self._callees),
            )
        return None

    def require_on_host(self, fits: ir.Expr, span: Span) -> None:
        # An attribute can only read the shape of a view, which is harmless wherever the view lies.
        if self.out is self.pipeline_body:
            self._schedule.requirements.add_view(fits, span)

    def host_branch(self, condition: ir.Expr, then: list[ir.Step], otherwise: list[ir.Step], span: Span) -> None:
        self._schedule.add_branch(condition, then, otherwise, span)

    def host_loop(
        self, first: ir.Expr, last: ir.Expr, body: Callable[[ir.Expr], None], site: Site, descending: bool
    ) -> None:
        self._schedule.add_loop(first, last, body, site, descending)

    def _require_pipeline(self, what: str, span: Span) -> None:
        if self.out.purpose is Purpose.KERNEL:
            raise error("misplaced", f"only a pipeline can {what}", span)
        if self.out is not self.pipeline_body:
            raise NeedsRunTime(span)
        self.budget.charge(budget.LAUNCH, span)

    def temporary(self, element: Type, length: ir.Expr, site: Site, is_zeroed: bool = True) -> ir.Memory:
        self._require_pipeline("make a vector", site.span)
        vector = ir.Memory(site.name or "temporary", Space.VECTOR, element, site.span)
        self._schedule.add_temporary(vector, self.host_expr(length, site.span), is_zeroed)
        return vector

    def pipeline_call(self, form: Form, call: Request) -> Value:
        from sarekc.lower import own_kernels

        if form is Form.ONLY_READS:
            self._require_pipeline("call `Device`", call.span)
            own_kernels.check_only_reads(self, call.arguments[0], call.arguments[1], call.span)
            return UNIT
        span, size = call.span, self.expr(call.arguments[0], call.span)
        if form in (Form.DEVICE_LAUNCH, Form.STRICT_LAUNCH):
            self._require_pipeline("launch a kernel", span)
            modes = (
                self.options.modes if form is Form.DEVICE_LAUNCH else replace(self.options.modes, fp=FloatMode.STRICT)
            )
            self._launch_own(*own_kernels.launch(self, size, call.arguments[1], call.arguments[2], modes, span))
            return UNIT
        element = self.ground_element(arguments_of(call.result)[0], span)
        if form is Form.VECTOR_UNWRITTEN:
            return self.temporary(element, size, call.site, is_zeroed=False)
        value = self.expr(call.arguments[1], span)
        is_zeroed = own_kernels.has_only_zero_bytes(value)
        vector = self.temporary(element, size, call.site, is_zeroed)
        if not is_zeroed:
            self._launch_own(*own_kernels.fill(self, vector, value, span))
        return vector

    def _launch_own(self, launch: ir.Launch, key: Hashable) -> None:
        """Adds the launch of a kernel that was made on the spot. Those with equal keys are one kernel."""
        if key not in self._own_kernels:
            self.budget.charge(budget.OWN_KERNEL, launch.span)
            name = self._unused_name(f"{self._name}_{launch.kernel.name}", launch.span)
            self._own_kernels[key] = replace(launch.kernel, name=name)
        self._schedule.add_launch(replace(launch, kernel=self._own_kernels[key]))
        self._schedule.own_launches += 1

    def _unused_name(self, stem: str, owner: Span) -> str:
        names = (f"{stem}{'' if number == 1 else number}" for number in count(1))
        name = next(name for name in names if name not in self.owners_of_names)
        self.owners_of_names[name] = owner
        return name

    def launch(self, routine: typed.Kernel | typed.Pipeline, arguments: Sequence[Value], span: Span) -> None:
        if isinstance(routine, typed.Kernel):
            self._launch_kernel(routine, arguments, span)
            return
        self._require_pipeline("call a pipeline", span)
        self._callees.add(routine.span)
        frame = Frame(None, {})
        frame.values.update(zip(routine.parameters, arguments, strict=True))
        for requirement in routine.requires:
            with self._on_host(_WHAT_A_HOST_DOES):
                holds = self.expr(self.value(requirement.condition, frame), requirement.span)
            self._schedule.requirements.add_called(holds, requirement.span, typed.names_of(routine)[0], span)
        with self.out.inside(Call(routine.name, span)):
            self.value(routine.body, frame)

    def _launch_kernel(self, kernel: typed.Kernel, arguments: Sequence[Value], span: Span) -> None:
        self._require_pipeline("launch a kernel", span)
        given: dict[typed.Binding, Value] = {}
        for binding, argument in zip(kernel.parameters, arguments, strict=True):
            if isinstance(source_of(argument), ir.Memory):
                given[binding] = argument
            elif self.data(argument, span) is not None:
                given[binding] = self.host_expr(argument, span)
        if (original := self.kernel_of(kernel)) is None:
            return
        passings: dict[typed.Binding, Passing] = {}
        passed: list[ir.Expr | ir.Memory | ir.View] = []
        for binding, value in given.items():
            if isinstance(value, View):
                for scalar in (*value.start, *value.extents, value.pitch):
                    self.host_expr(scalar, span)
                if len(value.axes) == 1:
                    passings[binding] = launch_views.passing_of(self, value, original)
                passed += launch_views.given(value, passings.get(binding), span)
            else:
                assert isinstance(value, (ir.Expr, ir.Memory))
                passed.append(value)
        launched = self._private_copy(kernel, original, passings, span) if passings else original
        if original.requires:
            self._schedule.requirements.add_launch(original, list(given.values()), self._schedule.launches, span)
        self._schedule.add_launch(ir.Launch(launched, tuple(passed), span))

    def _private_copy(
        self, node: typed.Kernel, original: ir.Kernel, passings: dict[typed.Binding, Passing], span: Span
    ) -> ir.Kernel:
        """One pipeline can ask for many copies of a kernel, so their steps are charged to it."""
        if (key := (node, *passings.items())) in self._copies:
            return self._copies[key]
        name, outer = self._unused_name(f"{node.name}_view", node.span), self.kernel
        try:
            copy = self._attributed_kernel(node, PrivateCopy(original, name, passings))
        except budget.OutOfStepsError:
            raise
        except CompileError as problem:
            note = Note(f"this launch gives `{node.name}` a view", span)
            raise CompileError([replace(each, notes=(*each.notes, note)) for each in problem.diagnostics]) from None
        finally:
            self.kernel = outer
        for native in copy.inventory.of(ir.Native):
            if native.is_inline:
                message = f"`{node.name}` cannot be given a view of a vector, since its native code may name the vector"
                raise error("wrong-memory", message, span, None, [Note("the native code is here", native.span)])
        self._copies[key] = copy
        return copy
