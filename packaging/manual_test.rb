# frozen_string_literal: true

require 'minitest/autorun'

# The manual must not lag behind the program. scripts/test-docs runs this.
class ManualTest < Minitest::Test
  PROGRAM = ENV.fetch('STACKBRAID_EXECUTABLE')
  PAGES = Dir['{.,docs}/*.md'].to_h { |path| [File.expand_path(path), File.read(path)] }.freeze

  def test_the_readme_lists_every_page
    assert_empty(Dir['docs/*.md'].reject { |page| File.read('README.md').include?("](#{page})") })
  end

  def test_links_lead_somewhere
    broken = PAGES.flat_map do |page, text|
      links = text.gsub(/^```.*?^```/m, '').scan(/\]\((?!https?:)([^)]+)\)/).flatten
      links.reject { |link| leads_somewhere?(page, link) }.map { |link| "#{page}: #{link}" }
    end
    assert_empty broken
  end

  def test_commands_have_the_flags_that_they_are_shown_with
    uses = PAGES.values.join.scan(/\bstackbraid ([a-z]+) (?=-|\S+\.braid)(.*?)(?: -- |[`#|]|$)/)
    refute_empty uses
    assert_empty(uses.flat_map { |command, rest| rest.scan(/(?<!\S)--[a-z-]+/) - flags_of(command) })
  end

  # These capitals and `…` stand for what varies.
  def test_troubleshooting_is_headed_by_literal_messages
    sources = [PROGRAM, *Dir['gem/lib/**/*.rb']].map { |path| File.binread(path) }.join
    headings = File.read('docs/troubleshooting.md').scan(/^### `(.*)`$/).flatten
    refute_empty headings
    parts = headings.flat_map { |heading| heading.split(/\b(?:PID|FILE|NAME|VERSION|N)\b|…/) }
    assert_empty(parts.reject { |part| sources.include?(part.b) })
  end

  private

  def flags_of(command) = IO.popen([PROGRAM, command, '--help'], &:read).scan(/--[a-z-]+/)

  def leads_somewhere?(page, link)
    file, anchor = link.split('#')
    target = file.empty? ? page : File.expand_path(file, File.dirname(page))
    File.exist?(target) && (anchor.nil? || anchors(target).include?(anchor))
  end

  def anchors(page) = PAGES.fetch(page).scan(/^#+ (.*)/).flatten.map { _1.downcase.gsub(/[^\w -]/, '').tr(' ', '-') }
end
