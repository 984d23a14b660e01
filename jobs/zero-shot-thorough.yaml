variants:
  five-crops: {clip: {name: clip-five-crops, crops: 5}}
