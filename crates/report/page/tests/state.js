// Checks that the address holds the whole view, and that keys and clicks lose nothing of it.

import assert from 'node:assert/strict';
import { drawn, openTab } from './browser.js';
import { back, box, boxes, choose, drag, go, press, textOf } from './steps.js';

/** All that a reader sees. */
async function seen(page) {
  const fields = (all) => all.map((one) => one.checked || one.value);
  return [await textOf(page, 'body'), await page.locator('input').evaluateAll(fields)];
}

export const STATE = {
  async 'a reload keeps the view, and Back undoes one step'(page) {
    const steps = [
      () => openTab(page, 'Flame graph'),
      () => page.getByRole('treeitem', { name: 'frames of actionpack' }).click(),
      () => box(page, 'OrdersController#show').click(),
      () => page.locator('#search').pressSequentially('o&r=d'),
      () => drag(page, '#strip .brush', 0.1, 0.4),
      () => choose(page, 'All'),
      () => choose(page, 'Fold'),
    ];
    const views = [];
    const view = async () => {
      await page.mouse.move(0, 0);
      return seen(page);
    };
    for (const step of steps) {
      views.push(await view());
      await step();
    }
    const last = await view();
    assert.equal(new Set([...views, last].map(String)).size, steps.length + 1);
    await page.reload();
    await drawn(page);
    assert.deepEqual(await seen(page), last);
    for (const earlier of views.reverse()) {
      await back(page);
      assert.deepEqual(await seen(page), earlier);
    }
  },

  async 'what an address gets wrong is ignored'(page) {
    const first = await seen(page);
    await go(page, '#/none?weight=x&zoom=1e9,-1&threads=99&span=3-1&func=99999&request=7&rows=a&%');
    assert.deepEqual(await seen(page), first);
  },

  async "the timeline's zoom ends with its span"(page) {
    await openTab(page, 'Timeline');
    const whole = await textOf(page, '#timeline .axis');
    await drag(page, '#timeline .brush', 0.3, 0.4);
    await page.getByRole('button', { name: 'Zoom to the span' }).click();
    assert.notEqual(await textOf(page, '#timeline .axis'), whole);
    await page.locator('.chip').click();
    assert.equal(await textOf(page, '#timeline .axis'), whole);
  },

  async 'a double click zooms once, and Escape keeps the focus'(page) {
    await openTab(page, 'Flame graph');
    await box(page, 'Puma::Server#serve').click();
    // Firefox's driver counts clicks by the clock, which a busy machine upsets.
    await box(page, 'Order.load').dispatchEvent('click', { detail: 2 });
    assert.deepEqual(await boxes(page, 1), ['Puma::Server#serve']);
    await press(page, 'ArrowDown', 'Escape');
    assert.equal(await textOf(page, ':focus'), 'all');
    await press(page, '/', 'p', 'Escape');
    assert.deepEqual(
      await page.evaluate(() => [document.activeElement.id, document.activeElement.value]),
      ['search', ''],
    );
  },
};
