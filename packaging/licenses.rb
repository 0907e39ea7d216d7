# frozen_string_literal: true

# Prints the licences of the crates that are linked into the program.

require 'json'

def cargo(*arguments)
  output = IO.popen(['cargo', *arguments, '--locked'], encoding: 'UTF-8', &:read)
  Process.last_status.success? ? output : abort("cargo #{arguments.first} failed")
end

TARGET = 'x86_64-unknown-linux-gnu'
linked = cargo('tree', '--package=stackbraid', '--edges=normal,no-proc-macro', '--prefix=none', "--target=#{TARGET}")
         .scan(/^(\S+) v(\S+)/)
crates = JSON.parse(cargo('metadata', '--format-version=1', "--filter-platform=#{TARGET}"))['packages']
             .select { |crate| crate['source'] && linked.include?(crate.values_at('name', 'version')) }

puts "stackbraid is built with Rust's standard library (MIT OR Apache-2.0) and these crates, unchanged.", ''
holders = Hash.new { |hash, text| hash[text] = [] }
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
