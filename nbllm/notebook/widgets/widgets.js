// Runs once, as the load handler of the widget's style sheet. The widgets work without it.
const root = this.closest(".nbllm-widget");

// The notebook would take a list's arrows and letters as commands, and Shift+Enter to run the cell.
root.addEventListener("focusin", ({ target }) => {
  if (target.matches("select, textarea")) target.dataset.lmSuppressShortcuts = "true";
});

function onKey(event) {
  const hasControl = event.ctrlKey || event.metaKey;
  if (event.key === "Enter" && (event.shiftKey || hasControl) && event.target.matches("textarea")) {
    event.preventDefault();
    const send = root.querySelector("button.mod-primary");
    send.focus(); // Leaving the box hands its text to the kernel.
    setTimeout(() => send.click());
  } else if (event.key === "s" && hasControl && event.target.dataset.lmSuppressShortcuts) {
    event.preventDefault();
    root.dispatchEvent(new KeyboardEvent("keydown", event)); // Saving is still the notebook's.
  }
}
root.addEventListener("keydown", onKey, { capture: true }); // A text box stops its keys bubbling.

// Jupyter's server drops a larger message in silence, so the kernel could never report it.
const MAX_UPLOAD_BYTES = 10e6;

function refuseLargeUpload(event) {
  const isLarge = [...this.files].reduce((sum, file) => sum + file.size, 0) > MAX_UPLOAD_BYTES;
  root.toggleAttribute("data-too-large", isLarge);
  if (isLarge) event.stopImmediatePropagation();
}

// The upload button's file input is in no document. It can be met only as the button clicks it.
function onClick({ target }) {
  root.removeAttribute("data-too-large");
  if (!target.closest(".widget-upload")) return;
  HTMLInputElement.prototype.click = function () {
    this.addEventListener("change", refuseLargeUpload, { capture: true });
    HTMLElement.prototype.click.call(this);
  };
  setTimeout(() => delete HTMLInputElement.prototype.click);
}
root.addEventListener("click", onClick, { capture: true });
