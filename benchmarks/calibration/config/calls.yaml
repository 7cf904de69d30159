# The calibration for `call` kernels, whose processes are forks and run in waves. docs/method.md has the results.

kernels:
  work: {inputs: work.py:make_inputs, reference: work.py:doubled}

flags:
  baseline: {call: work.py:baseline}
  identical: {call: work.py:identical}
  plus 0.2%: {call: work.py:plus_2_in_1000}
  plus 1%: {call: work.py:plus_1_in_100}
  plus 5%: {call: work.py:plus_5_in_100}

x-pair: &pair {kernel: work, flags: [baseline, identical]}
x-compute: &compute {bound: compute, us: [1, 3, 10, 30, 100, 300]}
x-memory: &memory {bound: memory, us: [1, 2, 3, 10]}
x-copies: &copies {copy: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
x-planted: &planted
  kernel: work
  flags: [baseline, plus 0.2%, plus 1%, plus 5%]
  bound: compute
  us: [50, 60, 75, 100, 125, 150, 175, 200, 300, 400]

x-checked: &checked {stages: [check, timing]}

experiments:
  identical:
    <<: *checked
    matrix: [{<<: [*pair, *compute, *copies]}, {<<: [*pair, *memory, *copies]}]
    compare: {baseline: {flags: baseline}, margin: 0}
  identical_at_defaults:
    <<: *checked
    matrix: [{<<: [*pair, *compute], copy: 0}, {<<: [*pair, *memory], copy: 0}]
    compare: {baseline: {flags: baseline}}
  planted:
    <<: *checked
    matrix: {<<: *planted, copy: 11}
    compare: {baseline: {flags: baseline}, margin: 0}
  planted_at_defaults:
    <<: *checked
    matrix: {<<: *planted, copy: 12}
    compare: {baseline: {flags: baseline}}
