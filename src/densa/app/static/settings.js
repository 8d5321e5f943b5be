// The playground's settings: their defaults, their form in the address, and the stories.

export const DEFAULTS = {
  story: "",
  data: "spiral",
  drop: [],
  seed: 0,
  hidden: [8, 8],
  activation: "tanh",
  loss: "log",
  scaled: true,
  bias: true,
  optimizer: "adam",
  rate: 0.003,
  batch: 16,
  decay: 0,
  dropout: 0,
  weights: [],
  x: "",
  y: "",
};

const TUMOURS = { data: "wdbc", x: "radius_worst", y: "concave_points_worst" };

// `epochs` is where Play pauses by itself.
export const STORIES = {
  hand: {
    title: "A pass by hand",
    text: "Nine numbers make this network. Under “Follow row”, the row (1, −0.5) goes forward to a probability of 0.7773, and its gradients come back; the second unit is off, so it gets none. “One row” takes the step.",
    settings: {
      data: "line",
      hidden: [2],
      activation: "relu",
      scaled: false,
      optimizer: "sgd",
      rate: 0.1,
      weights: [1.2, -0.8, -1, 1.5, -0.2, 0.1, 1.1, -1.3, -0.4],
    },
  },
  perceptron: {
    title: "A perceptron fails on XOR",
    text: "A weighted sum, a bias and a step draw one straight line, and no line parts XOR, so it never settles. Choose the data “Line” and it does; then untick “Bias”, and its line is stuck on the origin.",
    settings: { data: "xor", hidden: [], activation: "step", scaled: false, rate: 0.1 },
    slow: true,
  },
  few: {
    title: "Too few units",
    text: "Each hidden unit draws one line, and two lines cannot enclose the inner circle: both losses stay high. Add a third unit.",
    settings: { data: "circles", hidden: [2], rate: 0.01 },
  },
  many: {
    title: "Too many units",
    text: "With thousands of weights for 350 rows, the network memorises the noise: the training loss falls while the test loss climbs from its best epoch. Try weight decay or dropout.",
    settings: { data: "moons", hidden: [64, 64], activation: "relu", rate: 0.01 },
    epochs: 1000,
  },
  rate: {
    title: "A rate too high",
    text: "It learns at first; then each step overshoots the lowest loss by more than the last, and training diverges. Lower the rate to 0.1, and the same network fits the curve.",
    settings: { data: "curve", optimizer: "sgd", rate: 1, batch: 512 },
    slow: true,
  },
  unscaled: {
    title: "Unscaled inputs",
    text: "Areas run to thousands and concavities to tenths, so the large columns push every unit to its limit, where it has no gradient to learn from. Tick “Scale inputs”.",
    settings: { ...TUMOURS, hidden: [8], scaled: false, optimizer: "sgd", rate: 0.1 },
    epochs: 200,
  },
  wdbc: {
    title: "The wdbc study",
    text: "Fifteen sigmoid units tell malignant tumours (M) from benign (B); the costly error is an M predicted as B. The study stopped at epoch 12 with 98.25% on one split, where a row is worth 0.58 points: change the seed to see how much is luck.",
    settings: {
      ...TUMOURS,
      hidden: [15],
      activation: "sigmoid",
      loss: "squared",
      optimizer: "sgd",
      rate: 1.5,
      batch: 1,
    },
    slow: true,
    epochs: 12,
  },
  churn: {
    title: "The churn study",
    text: "These 417 parameters go on to memorise the training customers, but do best on new ones early. Remove both layers, which leaves logistic regression, and see whether the network earned its place.",
    settings: {
      data: "churn",
      hidden: [16, 8],
      activation: "relu",
      batch: 32,
      x: "spending_trend",
      y: "months_as_customer",
    },
    epochs: 500,
  },
};

export const settingsOf = (story) => ({ ...DEFAULTS, ...STORIES[story]?.settings, story });

export function toQuery(settings) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(settings)) {
    if (name === "drop") for (const column of value) query.append(name, column);
    else if (name === "hidden" || String(value)) query.append(name, value);
  }
  return String(query).replaceAll("%2C", ",");
}

/** What a link leaves out comes from its story. The server checks the values. */
export function fromQuery(text) {
  const query = new URLSearchParams(text);
  const settings = settingsOf(Object.hasOwn(STORIES, query.get("story")) ? query.get("story") : "");
  if (query.has("hidden")) settings.weights = [];
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    const given = query.get(name);
    if (given === null || name === "story") continue;
    if (name === "drop") settings.drop = query.getAll(name);
    else if (Array.isArray(usual)) settings[name] = given ? given.split(",").map(Number) : [];
    else if (typeof usual === "boolean") settings[name] = given === "true";
    else settings[name] = typeof usual === "number" ? Number(given) : given;
  }
  return settings;
}
