// The shapes of the server's answers, and of what the page sends.

type Held = { id: string; name: string; is_model?: boolean; sheets?: string[] };
/** Named as the commands' flags are. One that is absent is worked out. */
type Options = Record<string, any>;
type Reading = Options & { file: string };
type Remedy = { setting: string; value: string | null; purpose: string };
type Finding = { level: "note" | "warning"; message: string; remedies: Remedy[] };
type Code = { command: string; python: string };

type Column = {
  name: string;
  kind: string;
  missing: number;
  left_out: string | null;
  bars: number[];
  summary: string;
};
type Described = Code & {
  rows: number;
  columns: Column[];
  target: string | null;
  structure: {
    time?: string | null;
    group?: string;
    calendar?: { time: string; step: string; series: string[]; horizon: number };
  };
  findings: Finding[];
};

type Task = "train" | "compare" | "fill" | "forecast" | "predict" | "evaluate";
type Order = { task: Task; reading: Reading; model?: string };
type Result = Code & {
  order: Order;
  name: string;
  files: { model?: Held; report?: Held; table?: Held };
  findings: Finding[];
  summary: string[];
  interrupted: boolean;
};
type Job = {
  key: string;
  order: Order;
  name: string;
  state: "running" | "stopping" | "ended";
  done?: number;
  secondsLeft?: number | null;
  error?: Finding;
  result?: Result;
};

type Field = {
  name: string;
  value: string | number | null;
  unit?: string;
  levels?: string[];
  examples?: string[];
  range?: [number, number];
};
type Answer = Code & {
  prediction: string | number;
  probabilities: [string, number][];
  range: { level: number; low: number; high: number } | null;
  csv: string;
  findings: Finding[];
};
type Reasons = { reasons: [string, number][]; base: number; label: string | null };

type Axis = { name: string; places: (number | null)[]; ticks: [number, string][] };
type Scene = {
  x: Axis;
  y: Axis;
  target: Axis;
  findings: Finding[];
  names: string[];
  choices: string[];
  columns: string[];
  classes: string[];
  values: number[];
  numbers: number[];
  training_rows: number;
  constant_loss: number;
  inputs: string[];
  drawn_inputs: number[];
  input_responses: string;
  sizes: number[];
  parameters: number;
  is_perceptron: boolean;
};
type Frame = {
  epoch: number;
  best: number;
  losses: [number, number | null, number | null][];
  weights: number[][][];
  responses: string[];
  shades: string;
  classes?: string;
  curve?: number[];
  scores: number[];
  confusion?: number[][];
  stuck: { message: string; cure: string; changes: object } | null;
};
type Weights = { weights: number[][]; bias: number[] };
type Trace = {
  row: number;
  place: string | null;
  is_test: boolean;
  inputs: { name: string; raw: string | number | null; value: number }[];
  layers: {
    parameters: Weights;
    sums: number[];
    outputs: number[];
    gradients: Weights | null;
    stepped: Weights | null;
  }[];
  output_names: string[];
  label: string | number;
  prediction: string | number;
  probabilities: Record<string, number> | null;
  loss: number | null;
  loss_after: number;
  learning_rate: number;
  command: string;
};
type Unit = { layer: number; n: number };
type View = { scene: Scene; frame: Frame; trace: Trace | null; unit: Unit | null };
