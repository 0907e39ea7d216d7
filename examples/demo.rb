# frozen_string_literal: true

# Works in Ruby's own C extensions for a few seconds, so it needs no compiler:
#   stackbraid record -- ruby examples/demo.rb [SECONDS]

require 'digest'
require 'json'
require 'zlib'

# JSON's C code calls back into this class.
class Order
  def initialize(id)
    @id = id
    @items = Array.new(20) { |index| { sku: "item-#{id * index}", cents: (id * 37) + index } }
  end

  def to_json(*options)
    { id: @id, items: @items, total: @items.sum { |item| item[:cents] } }.to_json(*options)
  end
end

# Packs orders for storage.
module Archive
  def self.store(orders)
    packed = Zlib::Deflate.deflate(JSON.generate(orders))
    [packed, Digest::SHA256.hexdigest(packed)]
  end

  def self.load(packed)
    JSON.parse(Zlib::Inflate.inflate(packed))
  end
end

orders = Array.new(500) { |id| Order.new(id) }
finish = Time.now + Float(ARGV.fetch(0, 2))
Archive.load(Archive.store(orders).first) while Time.now < finish
