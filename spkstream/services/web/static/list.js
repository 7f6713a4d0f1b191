// A list whose items keep their elements and their positions while the data changes.

const TOUCH_SETTLE_MS = 600;

export class StableList {
  #container;
  #createView;
  #views = new Map(); // by id
  #isPointerInside = false;
  #settleTimer;

  /** `createView(item)` returns `{element, update(item)}`. Each item has an `id`. */
  constructor(container, createView) {
    this.#container = container;
    this.#createView = createView;
    container.addEventListener("pointerover", () => {
      clearTimeout(this.#settleTimer);
      this.#isPointerInside = true;
    });
    container.addEventListener("pointerleave", ({ pointerType }) => {
      const settle = () => {
        this.#isPointerInside = false;
        this.#dropPlaceholders();
      };
      this.#settleTimer = setTimeout(settle, pointerType === "mouse" ? 0 : TOUCH_SETTLE_MS);
    });
  }

  /** New items are appended. A removed one leaves a gap until the pointer has left the list. */
  update(items) {
    const ids = new Set(items.map((item) => item.id));
    for (const [id, { element }] of this.#views) {
      if (ids.has(id)) continue;
      this.#views.delete(id);
      element.style.height = `${element.getBoundingClientRect().height}px`;
      element.replaceChildren();
      Object.assign(element, { className: "placeholder", ariaHidden: "true" });
    }
    for (const item of items) {
      if (!this.#views.has(item.id)) this.#addView(item);
      this.#views.get(item.id).update(item);
    }
    if (!this.#isPointerInside) this.#dropPlaceholders();
  }

  #addView(item) {
    const view = this.#createView(item);
    this.#views.set(item.id, view);
    this.#container.append(view.element);
  }

  #dropPlaceholders() {
    for (const element of this.#container.querySelectorAll(":scope > .placeholder")) {
      element.remove();
    }
  }
}
