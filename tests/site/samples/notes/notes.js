export default ({ addPanel, room }) => addPanel(Object.assign(document.createElement("p"), { textContent: `Notes on ${room}` }));
