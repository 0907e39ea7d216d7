# frozen_string_literal: true

# Prints the licences of all that is linked into the program.
#
#   licenses.rb TARGET MUSL-LICENCE LIBUNWIND-LICENCE

require 'json'

def cargo(*arguments)
  output = IO.popen(['cargo', *arguments, '--locked'], encoding: 'UTF-8', &:read)
  Process.last_status.success? ? output : abort("cargo #{arguments.first} failed")
end

TARGET, musl, libunwind = ARGV
linked = cargo('tree', '--package=stackbraid', '--edges=normal,no-proc-macro', '--prefix=none', "--target=#{TARGET}")
         .scan(/^(\S+) v(\S+)/)
crates = JSON.parse(cargo('metadata', '--format-version=1', "--filter-platform=#{TARGET}"))['packages']
             .select { |crate| crate['source'] && linked.include?(crate.values_at('name', 'version')) }

puts "stackbraid is built with Rust's standard library (MIT OR Apache-2.0), musl (MIT),",
     "LLVM's libunwind (Apache-2.0 WITH LLVM-exception) and these crates, unchanged.", ''
holders = Hash.new { |hash, text| hash[text] = [] }
{ 'musl' => musl, 'libunwind' => libunwind }.each { |name, path| holders[File.read(path).strip] << name }
crates.each do |crate|
  puts "#{crate['name']} #{crate['version']}: #{crate['license']}; source at #{crate['repository']}"
  # The C library that a crate carries has its licence one level down.
  directory = File.dirname(crate['manifest_path'])
  Dir.glob('{,*/}{LICEN[CS]E,NOTICE,COPYRIGHT,[Ll]icense}*', base: directory).each do |name|
    path = File.join(directory, name)
    holders[File.read(path).strip] << "#{crate['name']} (#{name})" if File.file?(path)
  end
end
holders.each { |text, names| puts '', '=' * 80, names, '=' * 80, '', text }
