import random

import numpy as np
from pytest import approx

from spamfilter.bayes.fitting import MAX_ONLINE_DRIFT, DualVariable, limit_drift, solve_alphas, take_online_steps

VOCABULARY_SIZE = 400


def make_variables(count):
    generator, variables = random.Random(0), []
    for _ in range(count):
        indices = np.array([0, 1, *generator.sample(range(2, VOCABULARY_SIZE), 23)], np.int32)
        sign, loss = generator.choice([-1.0, 1.0]), generator.uniform(-0.3, 1.5)
        variables.append(DualVariable(indices, np.full(25, 0.25, np.float16), 6.25, sign, loss, max_alpha=1.0))
    return variables, [generator.randbytes(16) for _ in variables]


def test_solution_meets_the_optimality_conditions():
    variables, digests = make_variables(40)
    solve_alphas(variables, digests, VOCABULARY_SIZE)
    corrections = [0.0] * VOCABULARY_SIZE
    for variable in variables:
        for index in variable.token_indices:
            corrections[index] += variable.sign * variable.alpha / variable.gain
    for variable in variables:
        loss = variable.hinge_loss - variable.sign * sum(0.25 * corrections[index] for index in variable.token_indices)
        assert variable.alpha == approx(min(max(variable.alpha + loss, 0), 1), abs=0.02)
    assert {0, 1} < {variable.alpha for variable in variables}


def test_solution_is_independent_of_record_order():
    (forward, digests), (backward, _) = make_variables(40), make_variables(40)
    solve_alphas(forward, digests, VOCABULARY_SIZE)
    solve_alphas(backward[::-1], digests[::-1], VOCABULARY_SIZE)
    assert [variable.step for variable in forward] == [variable.step for variable in backward]


def test_run_of_one_class_has_bounded_drift():
    variables, digests = make_variables(200)
    spam = [variable for variable in variables if variable.sign > 0]
    assert take_online_steps(spam, 0.0) == approx(MAX_ONLINE_DRIFT) == sum(variable.alpha for variable in spam)
    solve_alphas(spam, digests[: len(spam)], VOCABULARY_SIZE)
    limit_drift(spam, 2.0)
    assert sum(variable.alpha for variable in spam) == approx(2.0)
