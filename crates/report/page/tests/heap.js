// Drives the page of the heap of `holders.rb`: node heap.js FILE

import assert from 'node:assert/strict';
import { withBrowser, withReport } from './browser.js';

await withBrowser((browser) =>
  withReport(browser, process.argv[2], async (page) => {
    const tile = (name) => page.locator('.tiles').getByRole('link', { name, exact: true });
    const isOpen = (name) => page.locator('.trail a:last-child', { hasText: name }).waitFor();
    const area = async (name) => {
      const { width, height } = await tile(name).boundingBox();
      return width * height;
    };
    assert.ok(Math.abs((await area('Cache::STORE')) / (await area('PAIR')) - 9 / 6) < 0.02);

    for (const step of ['Cache::STORE', '@entries', '[:users]', '100 × String']) {
      await tile(step).click({ position: { x: 8, y: 8 } });
      await isOpen(step);
    }
    await page.goBack();
    await isOpen('[:users]');

    await page.locator('#holder').getByRole('link', { name: 'ODD' }).click();
    await isOpen('</script><b>');
  }),
);
