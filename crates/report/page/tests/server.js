// Checks of what the page says about the end-to-end tests' made-up server, in page/server.rs.

import assert from 'node:assert/strict';
import { openTab } from './browser.js';
import { box, boxes, cardText, choose, go, pointAt, press, selfTimes, textOf } from './steps.js';

/** How many pixels high the bars in a process's track are. */
function barHeight(page, index) {
  return page
    .locator('.track.process canvas')
    .nth(index)
    .evaluate((canvas) => {
      const { data, width, height } = canvas
        .getContext('2d')
        .getImageData(0, 0, canvas.width, canvas.height);
      return height - Math.floor(data.findIndex((value) => value > 0) / 4 / width);
    });
}

export const SERVER = {
  async 'the first screen names the endpoint that stalls, and its line'(page) {
    assert.match(
      await textOf(page, '#endpoints tbody'),
      /^OrdersController#show 1\.70 s 200 ms 600 ms 900 ms PostsController#index 800 ms 400 ms 100 ms 300 ms$/,
    );
    const stall = 'IO#read on 10.0.0.5:5432 under Order.load order.rb:12';
    assert.match(
      await cardText(page, 'Slowest requests'),
      new RegExp(
        `1.00 s OrdersController#show request 1, at 0.000 s Blocked 900 ms in ${stall} 900 ms PostsController#index`,
      ),
    );
    assert.match(await cardText(page, 'Blocked'), new RegExp(`100.0% 900 ms ${stall}$`));
    assert.match(
      await cardText(page, 'Your code'),
      /2\.00 s Report#build report\.rb:40 \S+ 1\.10 s OrdersController#show .* 900 ms Order\.load .* 500 ms PostsController#index/,
    );
    assert.match(await cardText(page, 'Waiting for a CPU'), /100\.0% 300 ms Post#sort/);
  },

  async 'idle time is left out, and a line says so'(page) {
    assert.match(await textOf(page, '#filters'), /^4\.50 s of idle time, .* is left out/);
    assert.equal((await selfTimes(page))['Thread::Queue#pop'], undefined);
    await page.getByRole('button', { name: 'Show it' }).click();
    assert.equal((await selfTimes(page))['Thread::Queue#pop'], 2300 + 2200);
  },

  async "a wait for the GVL names its own process's holder"(page) {
    const heldBy =
      /600 ms it was held by 66\.7% 400 ms Post#render under PostsController#index \S+ 33\.3% 200 ms no sample saw the holder$/;
    assert.match(await cardText(page, 'Waiting for the GVL'), heldBy);
    await openTab(page, 'Timeline');
    await pointAt(page, 'puma 1', 1200);
    assert.match(await textOf(page, '#tooltip'), /Held by puma 2 66\.7% Post#render/);
    await page.locator('.track').getByText('puma 1').click();
    await box(page, 'Waiting for the GVL').hover();
    assert.match(await textOf(page, '#tooltip'), /Held by puma 2 66\.7% Post#render/);
    await openTab(page, 'Overview');
    assert.match(await cardText(page, 'Waiting for the GVL'), heldBy);
  },

  async 'an endpoint or a request narrows every view'(page) {
    await openTab(page, 'Endpoints');
    await page.locator('#endpoints').getByText('PostsController#index').click();
    assert.equal(await page.locator('.requests li').count(), 1);
    const times = await selfTimes(page);
    assert.deepEqual([times['Post#render'], times['IO#read']], [500, undefined]);
    await press(page, 'Escape');
    await openTab(page, 'Timeline');
    assert.equal(await page.locator('.marks .mark').count(), 3);
    await page.getByLabel('OrdersController#show, 1.00 s').click({ position: { x: 20, y: 0 } });
    assert.equal(await box(page, 'Blocked on 10.0.0.5:5432').count(), 1);
    assert.equal((await selfTimes(page))['OrdersController#show'], 100);
  },

  async 'a search keeps to the zoom, and Enter goes to each match'(page) {
    await openTab(page, 'Flame graph');
    await box(page, 'PostsController#index').click();
    await page.fill('#search', 'Post#sort');
    assert.equal(await textOf(page, '.found-share'), 'Found in 37.5% (300 ms) of this zoom');
    await page.fill('#search', 'PG::');
    assert.match(await textOf(page, '.found-share'), /^Not in this zoom/);
    for (const [number, callee] of [
      [1, 'IO#read'],
      [2, 'pg_decode'],
      [1, 'IO#read'],
    ]) {
      await press(page, 'Enter');
      assert.deepEqual(
        [await textOf(page, '.found-share'), ...(await boxes(page, 2))],
        [`Match ${number} of 2`, callee],
      );
    }
  },

  async 'a search finds gems, waits and peers'(page) {
    for (const [words, time] of [
      ['actionpack', '2.50 s'],
      ['for the gvl', '600 ms'],
      ['10.0.0.5', '900 ms'],
    ]) {
      await go(page, `#/flame?search=${encodeURIComponent(words)}`);
      assert.match(await textOf(page, '.found-share'), new RegExp(`\\(${time}\\)`));
    }
  },

  async "the Fold switch and each gem's box agree"(page) {
    const ticked = () =>
      page
        .locator('#package input:checked')
        .evaluateAll((all) => all.map((one) => one.ariaLabel).sort());
    await openTab(page, 'Gems');
    await choose(page, 'Fold pg');
    assert.deepEqual(await ticked(), ['Fold pg']);
    await choose(page, 'Fold');
    assert.deepEqual(await ticked(), ['Fold actionpack', 'Fold pg', 'Fold puma']);
    await choose(page, 'Fold puma');
    assert.deepEqual(await ticked(), ['Fold actionpack', 'Fold pg']);
    const times = await selfTimes(page);
    assert.deepEqual(
      [times['Order.load'], times['Layer1#call'], times['Puma::Server#serve']],
      [900, undefined, 0],
    );
  },

  async 'the longest pause leads to its time, and pauses have one scale'(page) {
    await openTab(page, 'Timeline');
    assert((await barHeight(page, 0)) > 3 * (await barHeight(page, 1)));
    await pointAt(page, 'worker 1', 3010);
    await page.mouse.down();
    await page.mouse.up();
    assert.equal(
      await textOf(page, '.pauses'),
      '20 ms Major GC (newobj): paused 20 ms, at 3.000 s in pid 400',
    );
    await go(page, '#/overview');
    await page.locator('.pauses a').first().focus();
    await press(page, 'Enter');
    assert.equal(await textOf(page, '.chip'), '100 ms from 1.30 s');
    assert.equal(await box(page, 'GC').count(), 1);
  },
};
