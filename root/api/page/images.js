// The images that go with the next message.

/** Every turn sends the chat's images again, so larger files are redrawn at no more than this many pixels a side. */
const MOST_IMAGE_BYTES = 1 << 20;
const MOST_IMAGE_SIDE = 2048;

async function toDataUrl(file) {
  const bitmap = await createImageBitmap(file);
  if (["image/jpeg", "image/png"].includes(file.type) && file.size <= MOST_IMAGE_BYTES) {
    const reader = new FileReader();
    return new Promise((resolve, reject) => {
      reader.onload = () => resolve(reader.result);
      reader.onerror = reject;
      reader.readAsDataURL(file);
    });
  }
  const scale = Math.min(1, MOST_IMAGE_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = element("canvas", "");
  canvas.width = Math.ceil(bitmap.width * scale);
  canvas.height = Math.ceil(bitmap.height * scale);
  const drawing = canvas.getContext("2d");
  drawing.fillStyle = "white";
  drawing.imageSmoothingQuality = "high";
  drawing.fillRect(0, 0, canvas.width, canvas.height);
  drawing.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.92);
}

const picture = (url) => Object.assign(new Image(), { src: url, alt: "Attached image" });
const attachedImages = () => [...byId("attachments").querySelectorAll("img")].map((image) => image.src);

function attachImage(url) {
  const button = element("button", "", picture(url), "×");
  button.type = "button";
  button.title = button.ariaLabel = "Remove image";
  button.onclick = () => {
    button.remove();
    byId("message").focus();
  };
  byId("attachments").append(button);
}

async function attachFiles(files) {
  if (byId("attach").hidden) return showProblem("error", "This model cannot see images.");
  showProblem("error", "");
  for (const file of [...files]) {
    await toDataUrl(file).then(attachImage, () => showProblem("error", `${file.name} cannot be read as an image.`));
  }
  byId("message").focus();
}

byId("attach").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => attachFiles(target.files).then(() => (target.value = ""));

// Office programs put a picture of the copied text beside the text itself.
byId("message").onpaste = (event) => {
  const { files, types } = event.clipboardData;
  if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attachFiles(files);
};

document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  if (event.dataTransfer.files.length === 0) return;
  event.preventDefault();
  attachFiles(event.dataTransfer.files);
};
