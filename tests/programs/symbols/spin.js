function churnNumbers(x) {
  for (let i = 0; i < 1e5; i++) x = (x * 31 + i) % 1000003;
  return x;
}

const start = process.cpuUsage();
for (let x = 1; process.cpuUsage(start).user < 700000; ) x = churnNumbers(x);
console.log(process.pid);
