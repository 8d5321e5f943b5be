// Runs before the page's scripts. Each answer is delayed by a step of a fixed cycle, so that later
// ones overtake earlier ones. A test can also hold them all, or lose some.
(() => {
  const DELAYS = [90, 0, 45, 10, 130, 25, 0];
  const realFetch = fetch;
  let held = null;
  window.network = {
    /** The name and the body of each call. */
    sent: [],
    /** The names of calls whose next answer is lost. */
    losing: [],
    hold() {
      held = [];
    },
    release() {
      for (const pass of held.reverse()) pass();
      held = null;
    },
  };
  window.fetch = async (address, request) => {
    const name = address.match(/call\/(\w+)/)[1];
    const delay = DELAYS[network.sent.push([name, String(request.body)]) % DELAYS.length];
    const answer = await realFetch(address, request);
    await new Promise((pass) => setTimeout(pass, delay));
    if (held) await new Promise((pass) => held.push(pass));
    if (!network.losing.includes(name)) return answer;
    network.losing.splice(network.losing.indexOf(name), 1);
    throw new TypeError("Failed to fetch");
  };
})();
