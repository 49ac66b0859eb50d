// What the page knows of its server, which may be loading, away, or back with other models.

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

class Connection {
  grpcPort = null;

  constructor(form) {
    this.form = form;
  }

  /** Asks afresh, and waits while the server loads. It is done before each run. */
  async refresh(signal) {
    for (;;) {
      try {
        const [{ models }, port] = await Promise.all([unary("list-models", {}, signal), fetchGrpcPort(signal)]);
        this.grpcPort = port;
        return this.offer(models);
      } catch (error) {
        byId("loading").hidden = error.reason !== "LOADING";
        if (error.reason !== "LOADING") throw Object.assign(error, { isAway: error.code === "UNAVAILABLE" });
      }
      await pause(500);
    }
  }

  /** Waits until the server answers at all. Gives false if `isWanted()` turns false first. */
  async returns(isWanted) {
    const answers = () => unary("list-models", {}).then(() => true, (error) => error.code !== "UNAVAILABLE" || error.reason === "LOADING");
    do await pause(1000);
    while (isWanted() && !(await answers()));
    return isWanted();
  }

  offer(models) {
    const { form } = this;
    const wanted = form.chosen.model;
    form.setModels(models);
    byId("loading").hidden = true;
    if (wanted && wanted !== form.model.name) {
      byId("notice").textContent = printable(`The server no longer has ${wanted}, so the page now uses ${form.model.name}.`);
    }
  }
}
