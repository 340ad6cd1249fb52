import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import mark from "../mark.svg";

interface SignInProps {
  refused: boolean;
  onSignIn(token: string, remember: boolean): void;
}

export function SignIn({ refused, onSignIn }: SignInProps): VNode {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = "Sign in · Turnkeeper";
    field.current?.focus();
  }, []);
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    onSignIn(String(form.get("token")).trim(), form.has("remember"));
  };
  return (
    <main class="sign-in">
      {/* Were the script ever to let the form through, a POST would keep the token out of the URL. */}
      <form class="panel" method="post" onSubmit={submit}>
        <h1 class="brand">
          <img src={mark} alt="" />
          Turnkeeper
        </h1>
        <label>
          Token
          <input ref={field} name="token" type="password" autocomplete="current-password" required />
        </label>
        {refused && (
          <p class="problem" role="alert">
            The gateway refused that token.
          </p>
        )}
        <label class="check">
          <input name="remember" type="checkbox" /> Stay signed in on this device
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="soft small">
          The admin token is <code>TURNKEEPER_TOKEN</code>, or else in the file <code>token</code> in the gateway's data
          folder. <code>TURNKEEPER_READ_TOKEN</code> is enough to watch.
        </p>
      </form>
    </main>
  );
}
