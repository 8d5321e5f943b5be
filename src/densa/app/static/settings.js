// The playground's settings: their defaults, their form in the address, and the stories.

export const DEFAULTS = {
  story: "",
  data: "spiral",
  /** The name of the user's own table, and as JSON how it is read. */
  table: "",
  reading: "",
  drop: /** @type {string[]} */ ([]),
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
  /** Typed ones, by their number. */
  weights: /** @type {Record<number, number>} */ ({}),
  x: "",
  y: "",
};

const TUMOURS = { data: "wdbc", x: "radius_worst", y: "concave_points_worst" };

/**
 * A story lasts while only the settings that it `invites` differ, with any value or one of those
 * listed. `epochs` is where Play pauses by itself.
 * @type {Record<string, {title: string, text: string, settings: Partial<typeof DEFAULTS>,
 *   invites?: Record<string, true | string[]>, next?: string, slow?: boolean, epochs?: number}>}
 */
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
      weights: { ...[1.2, -0.8, -1, 1.5, -0.2, 0.1, 1.1, -1.3, -0.4] },
    },
  },
  perceptron: {
    title: "A perceptron fails on XOR",
    text: "A weighted sum, a bias and a step draw one straight line, and no line parts XOR, so it never settles. Choose the data “Line” and it does; then untick “Bias”, and its line is stuck on the origin. XOR itself takes a hidden layer.",
    settings: { data: "xor", hidden: [], activation: "step", scaled: false, rate: 0.1 },
    invites: { data: ["xor", "line"], bias: true, rate: true, seed: true },
    next: "xor",
    slow: true,
  },
  xor: {
    title: "A hidden layer solves XOR",
    text: "Each hidden unit draws a line of its own, and the output combines them into the four corners. Press Play, and watch the squares. With the activation “identity”, the layer adds up to one line again.",
    settings: { data: "xor", hidden: [4], scaled: false, rate: 0.03 },
    invites: { activation: ["tanh", "identity"], seed: true },
    slow: true,
    epochs: 100,
  },
  few: {
    title: "Too few units",
    text: "Each hidden unit draws one line, and two lines cannot enclose the inner circle: both losses stay high. Add a third unit.",
    settings: { data: "circles", hidden: [2], rate: 0.01 },
    invites: { hidden: ["2", "3"], seed: true },
  },
  many: {
    title: "Too many units",
    text: "With thousands of weights for 350 rows, the network memorises the noise: the training loss falls while the test loss climbs from its best epoch. Try weight decay or dropout.",
    settings: { data: "moons", hidden: [64, 64], activation: "relu", rate: 0.01 },
    invites: { decay: true, dropout: true, seed: true },
    epochs: 1000,
  },
  rate: {
    title: "A rate too high",
    text: "It learns at first; then each step overshoots the lowest loss by more than the last, and training diverges. Lower the rate to 0.1, and the same network fits the curve.",
    settings: { data: "curve", optimizer: "sgd", rate: 1, batch: 512 },
    invites: { rate: true },
    slow: true,
  },
  unscaled: {
    title: "Unscaled inputs",
    text: "Areas run to thousands and concavities to tenths, so the large columns push every unit to its limit, where it has no gradient to learn from. Tick “Scale inputs”.",
    settings: { ...TUMOURS, hidden: [8], scaled: false, optimizer: "sgd", rate: 0.1 },
    invites: { scaled: true, seed: true },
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
    invites: { seed: true },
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
    invites: { hidden: ["16,8", "16", ""], seed: true },
    epochs: 500,
  },
};

/** @returns {typeof DEFAULTS} */
export const settingsOf = (story) => ({ ...DEFAULTS, ...STORIES[story]?.settings, story });

/** Without its story, if that no longer describes these settings. */
function toldTruly(/** @type {typeof DEFAULTS} */ settings) {
  const invites = { x: true, y: true, weights: true, ...STORIES[settings.story]?.invites };
  const holds = Object.entries(settingsOf(settings.story)).every(([name, told]) => {
    const value = String(settings[name]);
    return value === String(told) || invites[name] === true || invites[name]?.includes(value);
  });
  return holds ? settings : { ...settings, story: "" };
}

/** Columns belong to a table, and typed weights to a shape of network. */
export function changed(/** @type {typeof DEFAULTS} */ settings, changes) {
  const isNewData = "data" in changes || "reading" in changes;
  const isStep = [changes.activation, settings.activation].includes("step");
  const isNewShape = isNewData || changes.hidden || changes.drop || (changes.activation && isStep);
  return toldTruly({
    ...settings,
    ...("data" in changes && { table: "", reading: "" }),
    ...(isNewData && { drop: [], x: "", y: "" }),
    ...(isNewShape && { weights: {} }),
    ...changes,
  });
}

/** A weight is written as `number:value`, or if it follows all those before it, as its value. */
export function toQuery(/** @type {typeof DEFAULTS} */ settings) {
  const query = new URLSearchParams();
  const weights = Object.entries(settings.weights).map(([number, value], place) =>
    Number(number) === place ? value : `${number}:${value}`,
  );
  for (const [name, value] of Object.entries({ ...settings, weights })) {
    const isTold = name === "weights" && STORIES[settings.story]?.settings.weights;
    if (name === "drop") for (const column of settings.drop) query.append(name, column);
    else if (name === "hidden" || isTold || String(value)) query.append(name, String(value));
  }
  return String(query).replaceAll("%2C", ",").replaceAll("%3A", ":");
}

/** What a link leaves out comes from its story. The server checks the values. */
export function fromQuery(text) {
  const query = new URLSearchParams(text);
  const story = query.get("story") ?? "";
  const settings = settingsOf(Object.hasOwn(STORIES, story) ? story : "");
  if (query.has("hidden")) settings.weights = {};
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    const given = query.get(name);
    if (given === null || name === "story") continue;
    const parts = given ? given.split(",") : [];
    if (name === "drop") settings.drop = query.getAll(name);
    else if (name === "hidden") settings.hidden = parts.map(Number);
    else if (name === "weights") settings.weights = Object.fromEntries(parts.map(weightAt));
    else if (name === "reading") settings.reading = isObject(given) ? given : "";
    else if (typeof usual === "boolean") settings[name] = given === "true";
    else settings[name] = typeof usual === "number" ? Number(given) : given;
  }
  return toldTruly(settings);
}

const weightAt = (text, place) => [place, ...text.split(":").map(Number)].slice(-2);

/** A link may have been cut short. */
function isObject(text) {
  try {
    return JSON.parse(text).constructor === Object;
  } catch {
    return false;
  }
}
