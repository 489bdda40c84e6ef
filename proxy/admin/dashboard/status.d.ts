// What /api/status answers. Times are in seconds.

export type Range = [first: number, last: number];

export interface Pace {
  per_second: number;
  errors_per_second: number;
  median: number;
  p99: number;
}

export interface Figures {
  keys: number;
  used_bytes: number;
  max_bytes: number;
  cpu_share: number;
  hits: number;
  misses: number;
  evictions: number;
  replicas: number;
  lag_bytes: number;
}

export interface Shard {
  id: number;
  name: string;
  healthy: boolean;
  slots: Range[];
  pace: Pace;
  figures: Figures | null;
}

export interface Use {
  slot: number;
  shard: string;
  per_second: number;
}

export interface Status {
  version: string;
  uptime: number;
  not_ready: string;
  cluster: boolean;
  epoch: number;
  planned_slots: number;
  moved_slots: number;
  move: { source: number; target: number; slots: Range[]; held: Range[] } | null;
  clients: number;
  buffer_bytes: number;
  shards: Shard[];
  commands: (Pace & { name: string })[];
  history: (Pace & { age: number })[];
  hot: {
    keys: (Use & { key: string })[];
    slots: Use[];
    big_replies: { command: string; key: string; bytes: number; count: number }[];
  };
}
