// Opens files from disk in the system's Chromium or Firefox.

import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
import { chromium, firefox } from 'playwright-core';

const LAUNCHERS = {
  chromium: () => chromium.launch({ executablePath: '/usr/bin/chromium' }),
  // This channel speaks WebDriver BiDi. Playwright 1.66 uses a command that Firefox 153 lacks.
  firefox: () => firefox.launch({ channel: 'moz-firefox', executablePath: '/usr/bin/firefox-esr' }),
};

export async function withBrowser(use, name = 'chromium') {
  const browser = await LAUNCHERS[name]();
  try {
    return await use(browser);
  } finally {
    await browser.close();
  }
}

/** Fails if the page logs an error, opens a dialog, or asks for a URL that it may not. */
export async function withPage(
  browser,
  file,
  use,
  mayAsk = (url, own) => url.split('#')[0] === own,
) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  const own = pathToFileURL(file).href;
  const faults = [];
  page.setDefaultTimeout(90_000);
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('dialog', (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on('request', (request) => mayAsk(request.url(), own) || faults.push(request.url()));
  await page.context().setOffline(true);
  try {
    await page.goto(own);
    return await use(page);
  } finally {
    await page.close();
    assert.deepEqual(faults, []);
  }
}

export function drawn(page) {
  return page.locator('#view .card').first().waitFor();
}

export function withReport(browser, file, use) {
  return withPage(browser, file, async (page) => {
    await drawn(page);
    return use(page);
  });
}

export function openTab(page, name) {
  return page.locator('#tabs').getByRole('button', { name }).click();
}

/** A time in milliseconds, or a count, from text such as `1.50 s` or `3,000 objects`. */
export function amount(text) {
  const [, number, unit] = text.match(/([\d,.]+) ?([a-zµ]*)/);
  const scale = { s: 1e3, µs: 1e-3, ns: 1e-6 }[unit] ?? 1;
  return Math.round(Number(number.replaceAll(',', '')) * scale);
}

/** The rows of the table of functions, as `[name, self, total]`. */
export async function functionRows(page) {
  await openTab(page, 'Functions');
  const rows = await page
    .locator('#functions tbody tr')
    .evaluateAll((all) =>
      all.map(({ cells }) => [cells[4].textContent, cells[1].textContent, cells[3].title]),
    );
  return rows.map(([name, self, total]) => [name, amount(self), amount(total)]);
}
