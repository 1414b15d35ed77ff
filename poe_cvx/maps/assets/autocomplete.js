import { discardStaleResults, h, replaceChildren } from "./dom.js";

/**
 * Make `input` a combobox and return its listbox, which the caller inserts next to it.
 * `getSuggestions(text)` returns options with a `label` and an optional `hint`; `onSelect(option)` is called with the
 * selected one. With `autoSelectFirst`, Enter selects the first option.
 */
export function createAutocomplete(input, { getSuggestions, onSelect, autoSelectFirst = false }) {
  const listbox = h("ul", {
    id: `${input.id}-options`,
    class: "options",
    role: "listbox",
    "aria-label": "Suggestions",
  });
  const requestSuggestions = discardStaleResults((text) => (text ? getSuggestions(text) : []));
  let options = [];
  let activeIndex = -1;

  function showOptions(suggestions, selectedIndex = -1) {
    [options, activeIndex] = [suggestions, selectedIndex];
    const createOption = (option, index) =>
      h(
        "li",
        {
          id: `${listbox.id}-${index}`,
          role: "option",
          "aria-selected": `${index === activeIndex}`,
          onclick: () => selectOption(option),
        },
        option.label,
        option.hint ? h("small", {}, option.hint) : null,
      );
    replaceChildren(listbox, options.map(createOption)).hidden = !options.length;
    input.setAttribute("aria-expanded", options.length > 0);
    input.setAttribute("aria-activedescendant", activeIndex < 0 ? "" : `${listbox.id}-${activeIndex}`);
  }

  function closeListbox() {
    requestSuggestions(""); // discards the result of any pending request
    showOptions([]);
  }

  function selectOption(option) {
    closeListbox();
    onSelect(option);
  }

  Object.assign(input, { role: "combobox", autocomplete: "off", ariaAutoComplete: "list" });
  input.setAttribute("aria-controls", listbox.id);
  input.addEventListener("input", () =>
    requestSuggestions(input.value.trim()).then(
      (suggestions) => showOptions(suggestions, autoSelectFirst ? 0 : -1),
      closeListbox,
    ),
  );
  input.addEventListener("blur", closeListbox);
  input.addEventListener("keydown", (event) => {
    const nextIndex = { ArrowDown: activeIndex + 1, ArrowUp: Math.max(activeIndex, 0) - 1 }[event.key];
    if (nextIndex !== undefined && options.length) showOptions(options, (nextIndex + options.length) % options.length);
    else if (event.key === "Enter" && options[activeIndex]) selectOption(options[activeIndex]);
    else if (event.key === "Escape" && options.length) closeListbox();
    else return void (["Enter", "Escape"].includes(event.key) && closeListbox());
    event.preventDefault();
  });
  listbox.addEventListener("mousedown", (event) => event.preventDefault()); // the input keeps the focus
  showOptions([]);
  return listbox;
}
