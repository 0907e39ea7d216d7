AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
  Exclude:
    - target/**/*

# A fixture's classes are there for their names, and a test's name says what it shows.
Style/Documentation:
  Exclude:
    - crates/stackbraid/tests/fixtures/**/*
    - gem/test/**/*_test.rb

# This fixture names a method in Japanese on purpose.
Naming:
  Exclude:
    - crates/stackbraid/tests/fixtures/labels.rb

# A generator states each frame of the code that it writes, which counts as many calls.
Metrics/AbcSize:
  Exclude:
    - bench/oracle/{loading,program,tasks}.rb
