// The button that pauses or resumes a campaign, and beside it how that went.

import {call, describe, wasRefused} from './server.js';
import {element, toned, write} from './view.js';

/** @typedef {import('./standing.js').Campaign} Campaign */

/** When its word changes the button rests for this long, so that a press meant for the old word does not undo it. */
const REST_MS = 800;
const SHOW_OUTCOME_MS = 6000;

export class Pause {
  button = element('button', '');
  outcome = Object.assign(element('span', 'outcome'), {role: 'status'});
  #id;
  #name = '';
  #onDone;
  /** @type {boolean | undefined} */
  #isPaused;
  #isAsking = false;
  #restingTimer = 0;
  #outcomeTimer = 0;
  /**
   * What a call without a clear answer asked for. The campaign's next known state tells how it went.
   * @type {boolean | undefined}
   */
  #unconfirmed;

  /**
   * @param {string} id
   * @param {() => void} onDone
   */
  constructor(id, onDone) {
    this.#id = id;
    this.#onDone = onDone;
    this.button.onclick = event => {
      // The second click of a double click may even land on another row, if the first one moved them.
      if (event.detail <= 1 && this.button.ariaDisabled !== 'true') this.#ask(!this.#isPaused);
    };
  }

  /** @param {Campaign} campaign */
  update(campaign) {
    if (this.#isAsking) return;
    this.#name = campaign.name ?? campaign.id;
    this.#label(campaign.paused);
    if (this.#unconfirmed === undefined || campaign.spent_micros === null) return;
    if (this.#unconfirmed === campaign.paused) {
      this.#conclude(campaign.paused ? 'Paused.' : 'Resumed.', 'good');
    } else {
      this.#conclude(campaign.paused ? 'It is still paused.' : 'It was not paused.', 'wary');
    }
  }

  /** @param {boolean} paused */
  async #ask(paused) {
    this.#isAsking = true;
    this.#unconfirmed = undefined;
    this.#showReadiness();
    this.#say(paused ? 'Pausing…' : 'Resuming…', '');
    try {
      await call(paused ? 'campaigns/pause' : 'campaigns/resume', this.#id);
      this.#label(paused);
      this.#conclude(paused ? 'Paused.' : 'Resumed.', 'good');
    } catch (failure) {
      if (wasRefused(failure)) {
        this.#conclude(describe(failure), 'bad');
      } else {
        this.#unconfirmed = paused;
        this.#say(`It may not be ${paused ? 'paused' : 'resumed'}. ${describe(failure)}`, 'bad');
      }
    }
    this.#isAsking = false;
    this.#showReadiness();
    this.#onDone();
  }

  /** @param {boolean} paused */
  #label(paused) {
    if (this.#isPaused === !paused) {
      clearTimeout(this.#restingTimer);
      this.#restingTimer = setTimeout(() => {
        this.#restingTimer = 0;
        this.#showReadiness();
      }, REST_MS);
    }
    this.#isPaused = paused;
    const word = paused ? 'Resume' : 'Pause';
    write(this.button, word);
    this.button.ariaLabel = `${word} ${this.#name}`;
    this.#showReadiness();
  }

  /** A button that is truly disabled would lose the keyboard's focus. */
  #showReadiness() {
    this.button.ariaDisabled = String(this.#isAsking || this.#restingTimer !== 0);
  }

  /**
   * @param {string} text
   * @param {string} tone
   */
  #conclude(text, tone) {
    this.#unconfirmed = undefined;
    this.#say(text, tone);
    this.#outcomeTimer = setTimeout(() => this.#say('', ''), SHOW_OUTCOME_MS);
  }

  /**
   * @param {string} text
   * @param {string} tone
   */
  #say(text, tone) {
    clearTimeout(this.#outcomeTimer);
    write(toned(this.outcome, tone), text);
  }
}
