// Getting a file from the user: by a dialog, or dropped anywhere on the page.

import { byId } from "./dom.js";

export function chooseFile(onChosen) {
  const picker = byId("file-picker");
  picker.value = "";
  picker.onchange = () => picker.files.length && onChosen(picker.files[0]);
  picker.click();
}

export function takeDrops(onDropped) {
  const cover = byId("drop-hint");
  const listen = (target, type, action) =>
    target.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      action(event);
    });
  listen(window, "dragover", () => (cover.hidden = false));
  listen(cover, "dragleave", () => (cover.hidden = true));
  listen(window, "drop", ({ dataTransfer }) => {
    cover.hidden = true;
    if (dataTransfer.files.length) onDropped(dataTransfer.files[0]);
  });
}
