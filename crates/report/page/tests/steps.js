// What a person does with the page, and reads from it.

import { functionRows } from './browser.js';

export const box = (page, name) => page.getByRole('treeitem', { name, exact: true }).first();
export const choose = (page, name) => page.getByLabel(name, { exact: true }).click();
export const boxes = (page, level) =>
  page.locator(`.flame [aria-level="${level}"]`).allTextContents();
export const hasClass = (element, name) =>
  element.evaluate((one, name) => one.classList.contains(name), name);

export async function shareOf(page, name) {
  const [part, whole] = [
    await box(page, name).boundingBox(),
    await page.locator('.flame').boundingBox(),
  ];
  return Math.round((100 * part.width) / whole.width);
}

export async function selfTimes(page) {
  return Object.fromEntries((await functionRows(page)).map(([name, self]) => [name, self]));
}

export async function drag(page, layer, from, to) {
  const { x, y, width } = await page.locator(layer).boundingBox();
  await page.mouse.move(x + width * from, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + width * to, y + 5, { steps: 3 });
  await page.mouse.up();
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Shows the view that an address names. */
export function go(page, address) {
  return travel(page, (hash) => location.assign(hash), address);
}

export function back(page) {
  return travel(page, () => history.back());
}

async function travel(page, move, argument) {
  await page.evaluate(() => {
    window.arrival = new Promise((resolve) => addEventListener('popstate', () => resolve()));
  });
  await page.evaluate(move, argument);
  await page.evaluate(() => window.arrival);
}

/** With single spaces. */
export async function textOf(page, selector) {
  return (await page.locator(selector).first().innerText()).replace(/\s+/g, ' ').trim();
}

export const cardText = (page, title) =>
  textOf(page, `.card:has(> header h2:has-text("${title}"))`);

/** Points at a track of the timeline, in a recording of 4000 ms. */
export async function pointAt(page, name, ms) {
  const canvas = page.locator('.track', { hasText: name }).first().locator('canvas');
  const { x, y, width, height } = await canvas.boundingBox();
  await page.mouse.move(x + (width * ms) / 4000, y + height - 4);
}

export async function resize(page, width) {
  await page.setViewportSize({ width, height: 720 });
  await page.waitForFunction((width) => innerWidth === width, width);
  await page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );
}
