"""An analysis test of the action that a rule declares."""

_ActionsInfo = provider("A target's actions.", fields = ["actions"])

_actions = aspect(implementation = lambda target, _: [_ActionsInfo(actions = target.actions)])

def _action_test_impl(ctx):
    actions = ctx.attr.target[0][_ActionsInfo].actions
    (action,) = [each for each in actions if each.mnemonic == ctx.attr.mnemonic]
    text = " ".join(action.argv + [each.path for each in action.inputs.to_list() + action.outputs.to_list()])
    faults = ["it lacks " + each for each in ctx.attr.has if each not in text]
    faults += ["it has " + each for each in ctx.attr.lacks if each in text]
    if action.argv[0].startswith("/"):
        faults.append("it runs a program of the host")
    return [AnalysisTestResultInfo(success = not faults, message = "\n".join(faults))]

action_test = rule(
    implementation = _action_test_impl,
    analysis_test = True,
    doc = "Checks an action's arguments, inputs and outputs, under `--cuda_architectures=86`.",
    attrs = {
        "has": attr.string_list(),
        "lacks": attr.string_list(),
        "mnemonic": attr.string(mandatory = True),
        "target": attr.label(
            aspects = [_actions],
            cfg = analysis_test_transition(settings = {"//tools:cuda_architectures": ["86"]}),
        ),
    },
)
