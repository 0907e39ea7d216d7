// Checks of the page of the end-to-end tests' made-up shop, in formats/shop.rs.

import assert from 'node:assert/strict';
import { amount, functionRows, openTab } from './browser.js';
import {
  box,
  boxes,
  cardText,
  choose,
  drag,
  hasClass,
  press,
  selfTimes,
  shareOf,
} from './steps.js';

export const SHOP = {
  async 'the overview divides the time'(page) {
    const parts = await page
      .locator('.legend button')
      .evaluateAll((all) =>
        all.map(({ children }) => [children[0].textContent, children[2].textContent]),
      );
    assert.deepEqual(Object.fromEntries(parts.map(([name, time]) => [name, amount(time)])), {
      'Managed code': 1000 + 200 + 300 + 50 + 700,
      'Native code': 500 + 50 + 300,
      GC: 100,
      'Waiting for the GVL': 2000,
      'Blocked holding the GVL': 400,
      Blocked: 1900,
    });
    assert.match(await cardText(page, 'Top methods'), /calls 34\.4% 1\.10 s Shop#price/);
    assert.match(await cardText(page, 'Garbage'), /1 collection, 1 major .* pause 100 ms/);
    await page.locator('.legend').getByText('GC').click();
    assert.deepEqual(await selfTimes(page), { 'Shop#price': 100, '<main>': 0 });
  },

  async 'the flame graph zooms, searches and inverts'(page) {
    await openTab(page, 'Flame graph');
    await choose(page, 'CPU');
    assert.equal(await shareOf(page, 'Rack::Builder#call'), Math.round((100 * 1700) / 3200));
    assert(await hasClass(box(page, 'longest_match'), 'recovered'));
    assert(await hasClass(box(page, 'Cart.Sum'), 'recovered'));
    assert(await hasClass(box(page, 'Shop#price'), 'compiled'));
    const colour = (name) =>
      box(page, name).evaluate((one) => getComputedStyle(one).getPropertyValue('--strong'));
    const colours = await Promise.all(
      ['Shop#pack', 'Array#each', 'deflate', 'Program.Main'].map(colour),
    );
    assert.equal(new Set(colours).size, 4);

    await box(page, 'Rack::Builder#call').click();
    assert.equal(await shareOf(page, 'Shop#pack'), Math.round((100 * 500) / 1700));
    await page.getByRole('button', { name: 'Zoom out' }).click();
    await page.fill('#search', 'DEFLATE');
    assert.deepEqual(await page.locator('.flame .found').allTextContents(), [
      'Zlib.deflate',
      'deflate',
      'longest_match', // By its file.
    ]);
    assert.match(await page.innerText('.found-share'), /15\.6% \(500 ms\)/);
    await choose(page, 'Inverted');
    assert.deepEqual((await boxes(page, 2)).slice(0, 3), [
      'Shop#price',
      'Cart.Sum',
      'longest_match',
    ]);
  },

  async 'the switches change the frames and the weight'(page) {
    const seen = async (...names) => {
      const times = await selfTimes(page);
      return names.map((name) => times[name]);
    };
    const names = ['vm_exec_core', 'Shop#pack', 'deflate', 'Program.Main', 'Cart.Sum', 'Shop#walk'];
    const none = undefined;
    assert.deepEqual(await seen(...names), [none, 0, 0, 0, 700, 0]);
    await choose(page, 'All');
    assert.deepEqual(await seen(...names), [0, 0, 0, 0, 700, 0]);
    await choose(page, 'Managed');
    assert.deepEqual(await seen(...names), [none, 0, none, 0, 700, 300]);
    await choose(page, 'Native');
    assert.deepEqual(await seen(...names.slice(1)), [none, 0, 700, none, none]);
    await choose(page, 'Mixed');
    await choose(page, 'Recovered');
    assert.deepEqual(await seen('deflate', 'longest_match'), [500, none]);
    await choose(page, 'Fold');
    assert.deepEqual(await seen('<main>', 'Rack::Builder#call', 'Array#each'), [200, none, none]);
    await choose(page, 'Allocations');
    assert.deepEqual(await seen('deflate', 'Shop#price'), [3000, none]);
  },

  async 'a dragged span and a chosen thread hold in every view'(page) {
    await openTab(page, 'Timeline');
    assert.equal(await page.locator('.track').count(), 2 + 3);
    await drag(page, '#timeline .brush', 1100 / 4000, 1400 / 4000);
    assert.deepEqual((await boxes(page, 2)).sort(), ['<main>', 'Shop#wait']);
    const times = await selfTimes(page);
    assert(Math.abs(times.longest_match - 300) < 12 && Math.abs(times['Shop#wait'] - 300) < 12);
    assert(!('Shop#price' in times) && !('Cart.Sum' in times));
    await page.keyboard.press('Escape');
    await openTab(page, 'Timeline');
    await page.locator('.track').getByText('cart', { exact: true }).click();
    assert.deepEqual(await selfTimes(page), {
      'Cart.Sum': 700,
      memcpy: 300,
      'Program.Main': 0,
      'Enumerable.Sum': 0,
    });
  },

  async 'the timeline tells of pauses and of memory'(page) {
    await openTab(page, 'Timeline');
    const { x, y, width } = await page.locator('.track.process canvas').first().boundingBox();
    await page.mouse.move(x + (width * 2050) / 4000, y + 10);
    assert.match(
      await page.innerText('#tooltip'),
      /resident 40\.0 MiB\s+Major GC \(newobj\): paused 100 ms/,
    );
  },

  async 'a function shows its lines, callers and callees'(page) {
    await openTab(page, 'Functions');
    await page.getByRole('button', { name: 'Total' }).click();
    assert.deepEqual((await functionRows(page))[0], ['<main>', 0, 4000]);
    await page.locator('#functions').getByText('Shop#price').click();
    assert.match(
      await page.innerText('.source'),
      /1\.10 s\s+2\s+items\.sum\(&:price\) # <\/script>\\u\{1b\}/,
    );
    assert.match(await page.innerText('.callers'), /1\.00 s\s+Array#each[^<]+100 ms\s+<main>/);
    await choose(page, 'All');
    assert.match(await page.innerText('.callees'), /100 ms\s+gc_mark/);
  },

  async 'gems and libraries have totals, and can be folded'(page) {
    await openTab(page, 'Gems');
    assert.match(await page.innerText('#package'), /200 ms\s+22\.7%\s+rack/);
    assert.match(await page.innerText('#library'), /500 ms\s+6\.7%\s+libz\.so\.1/);
    await choose(page, 'Fold libz.so.1');
    assert.equal((await selfTimes(page))['Zlib.deflate'], 500);
  },

  async 'the keyboard is enough'(page) {
    await press(page, '2');
    for (let tabs = 0; tabs < 30 && !(await page.locator('.flame :focus').count()); tabs++)
      await press(page, 'Tab');
    await press(page, 'ArrowDown', 'ArrowDown', 'ArrowRight', 'Enter');
    assert.deepEqual(await boxes(page, 1), ['Rack::Builder#call']);
    await press(page, 'Escape', '/', 'p', 'a', 'c', 'k');
    assert.deepEqual(await page.locator('.flame .found').allTextContents(), ['Shop#pack']);
    await press(page, 'Escape');
    await page.locator('#strip .brush').focus();
    await press(page, 'ArrowRight', 'ArrowRight');
    assert.equal(await page.innerText('.chip'), '400 ms from 100 ms');
  },

  async 'hostile names stay text'(page) {
    for (const name of await page.locator('#tabs button').allTextContents()) {
      await openTab(page, name);
      assert.equal(await page.locator('img').count(), 0, name);
    }
  },

  async 'other frames or another weight keep the zoom'(page) {
    await openTab(page, 'Flame graph');
    await box(page, 'Shop#pack').click();
    for (const name of ['All', 'Managed', 'Fold', 'CPU', 'Allocations', 'Mixed', 'Recovered']) {
      await choose(page, name);
      assert.deepEqual(await boxes(page, 1), ['Shop#pack'], name);
    }
    await choose(page, 'Native');
    assert.deepEqual(await boxes(page, 1), ['vm_exec_core']);
    await choose(page, 'Mixed');
    assert.deepEqual(await boxes(page, 1), ['Shop#pack']);
  },
};

export const SHOP_WITHOUT_SOURCE = {
  async 'it gives the command that adds source text'(page) {
    await openTab(page, 'Functions');
    await page.locator('#functions').getByText('Shop#price').click();
    const details = await page.innerText('#details');
    assert.match(details, /1\.10 s\s+2\s/);
    assert.match(details, /stackbraid report out\.braid --source --output out\.html/);
    assert.doesNotMatch(await page.content(), /items\.sum/);
  },
};
