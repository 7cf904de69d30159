# Changes config.yaml so that no stage flushes the caches.
defaults:
  vars: {harness_warm_cache: true}
  profile: {cache_control: none}
