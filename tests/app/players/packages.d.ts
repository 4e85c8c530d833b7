// The packages are fetched only by `make players`, so the lint does without their types.
declare module "*";

interface Window {
  showAds(): Promise<object>;
}
