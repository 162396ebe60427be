"use strict";

// Of each group of buttons one is pressed, and only the panel that it controls is shown.
function press(chosen) {
  for (const button of chosen.closest(".choices").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button === chosen);
    document.getElementById(button.getAttribute("aria-controls")).hidden = button !== chosen;
  }
}

// Show the panel with this id, and those that it lies in.
function reveal(id) {
  for (let panel = document.getElementById(id); panel; panel = panel.parentElement) {
    const button = document.querySelector(`button[aria-controls="${panel.id}"]`);
    if (button) press(button);
  }
}

for (const link of document.querySelectorAll(".groups a")) {
  link.addEventListener("click", () => reveal(link.hash.slice(1)));
}

for (const group of document.querySelectorAll(".choices")) {
  const buttons = [...group.querySelectorAll("button")];
  buttons.forEach((button, index) => {
    button.addEventListener("click", () => press(button));
    button.addEventListener("keydown", (event) => {
      const move = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
      const next = buttons[index + move];
      if (!next) return;
      event.preventDefault();
      next.focus();
      press(next);
    });
  });
}

reveal(location.hash.slice(1));
