// Translates mouse, pen and touch events into hover, select, pan and zoom callbacks.

const DRAG_THRESHOLD_PIXELS = { mouse: 5, touch: 10 }; // smaller movements are ignored as jitter
const PIXELS_PER_WHEEL_UNIT = [1, 30, 400]; // by `deltaMode`: pixel, line, page
const WHEEL_PIXELS_PER_DOUBLING = 400;

const computeDistance = (a, b) => Math.hypot(a.px - b.px, a.py - b.py);
const computeMidpoint = (a, b) => ({ px: (a.px + b.px) / 2, py: (a.py + b.py) / 2 });
const getClientPosition = (event) => ({ px: event.clientX, py: event.clientY });

/**
 * Cancel the rest of a double click whose first click is being handled. The first click changes the page, so the
 * second would land on something else.
 */
export function cancelRepeatClicks() {
  for (const eventType of ["mousedown", "click"]) addEventListener(eventType, cancelRepeatClick, true);
}

function cancelRepeatClick(event) {
  if (event.detail < 2) return removeEventListener(event.type, cancelRepeatClick, true);
  event.preventDefault();
  event.stopPropagation();
}

/**
 * A position is `{px, py}`, in pixels from the element's top left corner. `hitTest(position, isTouch)` returns the
 * target for `onHover(target)` and `onSelect(target)`. `onPan(right, down)` and `onZoom(factor, position)` change the
 * view. Unless `capturesScroll`, the plain wheel and a one-finger swipe scroll the page, and call `onScroll(isTouch)`.
 */
export function listenForGestures(element, { hitTest, onHover, onSelect, onPan, onZoom, onScroll, capturesScroll }) {
  const pointerPositions = new Map(); // by id, for each pointer that is down
  let pendingClick = null; // cleared when a drag or a pinch starts
  let lastClickPosition = null; // hover is suppressed until the mouse moves away from here

  function getLocalPosition(event) {
    const { left, top } = element.getBoundingClientRect();
    return { px: event.clientX - left, py: event.clientY - top };
  }

  function handleHover(event) {
    if (lastClickPosition && computeDistance(lastClickPosition, getClientPosition(event)) < DRAG_THRESHOLD_PIXELS.mouse)
      return;
    lastClickPosition = null;
    onHover(hitTest(getLocalPosition(event), false));
  }

  function handleDrag(event) {
    const [from, to] = [pointerPositions.get(event.pointerId), getLocalPosition(event)];
    if (pendingClick && computeDistance(from, to) < pendingClick.dragThreshold) return;
    pendingClick = null;
    pointerPositions.set(event.pointerId, to);
    if (!capturesScroll && event.pointerType === "touch" && pointerPositions.size === 1) return onScroll(true);
    onPan((to.px - from.px) / pointerPositions.size, (to.py - from.py) / pointerPositions.size);
    const otherPosition = [...pointerPositions.values()].find((position) => position !== to);
    if (otherPosition)
      onZoom(
        Math.max(computeDistance(to, otherPosition), 1) / Math.max(computeDistance(from, otherPosition), 1),
        computeMidpoint(to, otherPosition),
      );
  }

  const listeners = {
    pointerdown(event) {
      if (event.button !== 0) return;
      const [position, isTouch] = [getLocalPosition(event), event.pointerType === "touch"];
      pendingClick = pointerPositions.size
        ? null
        : {
            target: hitTest(position, isTouch),
            dragThreshold: isTouch ? DRAG_THRESHOLD_PIXELS.touch : DRAG_THRESHOLD_PIXELS.mouse,
          };
      pointerPositions.set(event.pointerId, position);
      element.setPointerCapture(event.pointerId);
    },
    pointermove: (event) => (pointerPositions.has(event.pointerId) ? handleDrag(event) : handleHover(event)),
    pointerup: (event) => pointerPositions.delete(event.pointerId),
    pointercancel(event) {
      pointerPositions.delete(event.pointerId);
      if (!capturesScroll && event.pointerType === "touch") onScroll(true);
    },
    click: () => pendingClick?.target && onSelect(pendingClick.target),
    // Without this, the browser would scroll the page with two fingers too.
    touchmove: (event) => event.touches.length > 1 && event.cancelable && event.preventDefault(),
    wheel(event) {
      // A pinch on a trackpad also sets `ctrlKey`.
      if (!capturesScroll && !event.ctrlKey && !event.metaKey) return onScroll(false);
      event.preventDefault();
      onZoom(
        2 ** ((-event.deltaY * PIXELS_PER_WHEEL_UNIT[event.deltaMode]) / WHEEL_PIXELS_PER_DOUBLING),
        getLocalPosition(event),
      );
    },
  };
  element.style.touchAction = capturesScroll ? "none" : "pan-x pan-y";
  for (const [name, listener] of Object.entries(listeners)) element.addEventListener(name, listener);
  addEventListener("click", (event) => (lastClickPosition = getClientPosition(event)));
}
