# frozen_string_literal: true

require_relative 'lib/stackbraid/version'

# scripts/release builds this beside the program, the manual and the licences.
Gem::Specification.new do |spec|
  spec.name = 'stackbraid'
  spec.version = Stackbraid::VERSION
  spec.summary = 'A profiler that shows Ruby and native frames in one exact stack'
  spec.description = 'Profiles a block, a request, a command or a running process from outside the VM. ' \
                     'Carries the stackbraid program, and needs no compiler.'
  spec.authors = ['The stackbraid contributors']
  spec.licenses = %w[MIT Apache-2.0]
  # A platform that names no libc serves both glibc and musl.
  spec.platform = "#{ENV.fetch('STACKBRAID_CPU', Gem::Platform.local.cpu)}-linux"
  spec.required_ruby_version = '>= 3.1'
  spec.files = Dir.glob('{lib/**/*.{rb,sh},sig/*.rbs,libexec/*,{docs,examples}/**/*.*,*.md,LICENSE-*}', base: __dir__)
  spec.bindir = 'exe'
  spec.executables = ['stackbraid']
  spec.metadata['rubygems_mfa_required'] = 'true'
end
