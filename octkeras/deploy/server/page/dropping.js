// Files and folders dropped anywhere on the page, as a list of {name, file}.

export function onDrop(take) {
  const highlight = (on) => document.body.classList.toggle("dragging", on);
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    highlight(true);
  });
  document.addEventListener("dragleave", () => highlight(false));
  document.addEventListener("drop", async (event) => {
    event.preventDefault();
    highlight(false);
    // The items are gone after the first await.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry ? walk(entry) : { name: file.name, file };
    });
    take((await Promise.all(found)).flat());
  });
}

// What cannot be opened is listed without a file, so that it gets an error row.
async function walk(entry) {
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ name, file: await new Promise((...settle) => entry.file(...settle)) }];
    const visible = (await children(entry)).filter((child) => !child.name.startsWith("."));
    return (await Promise.all(visible.map(walk))).flat();
  } catch {
    return [{ name, file: null }];
  }
}

async function children(folder) {
  const reader = folder.createReader();
  const all = [];
  for (;;) {
    const some = await new Promise((...settle) => reader.readEntries(...settle)); // 100 at a time
    if (!some.length) return all;
    all.push(...some);
  }
}
