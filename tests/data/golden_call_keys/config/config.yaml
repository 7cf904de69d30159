# One kernel for each setting of a call. It is planned, and never run.
gpus: {h100: {match: H100, arch: sm_90}}

defaults: {inputs: scale.py:make_inputs, reference: scale.py:twice}

kernels:
  plain: {call: scale.py:twice}
  on_host: {call: scale.py:twice, device: cpu}
  in_place: {call: scale.py:twice, mutates: 0, check: {rtol: 0.01, atol: 0.001}}
  layer: {call: "scale:Scale", init: scale.py:factor, backward: true}
  backward_only: {call: scale.py:twice, backward: only, preload: false}

experiments:
  all:
    matrix: {kernel: [plain, in_place, layer, backward_only], n: 16}
    compare: {baseline: {kernel: plain}}
  host:
    matrix: {kernel: on_host, n: 16}
