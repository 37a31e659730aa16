name: hicode
description: Runs a coding task with a check, limits and a sandbox, and gives a patch. It commits and pushes nothing.

inputs:
  task:
    description: What to do. It is passed on as data, so it may come from an issue.
    default: ""
  task-file:
    description: A file with the task, or with a raw CI log.
    default: ""
  verify:
    description: The command that must pass. Detected if empty.
    default: ""
  allow-failing:
    description: Tests that may go on failing if they failed before, a pattern a line.
    default: ""
  protect:
    description: Files that must not change, a pattern a line.
    default: .github/
  model:
    description: PROVIDER/MODEL. If empty, it is chosen by the key in the step's env.
    default: ""
  base-url:
    description: A compatible server.
    default: ""
  max-steps:
    description: The most replies.
    default: "100"
  max-cost:
    description: The most US dollars.
    default: ""
  max-time:
    description: The most seconds.
    default: "1800"
  attempts:
    description: How often to try afresh while the check fails. The limits cover all attempts together.
    default: ""
  ladder:
    description: A MODEL, EFFORT or MODEL@EFFORT for each attempt, with commas or a line each. A failure moves up one.
    default: ""
  working-directory:
    description: Where to work.
    default: .
  attach-report:
    description: Whether to upload the report, which has every command's output, as an artifact of the run.
    default: "true"

outputs:
  outcome:
    description: verified, no_worse, unverified, failed, limit, denied, provider_error or interrupted; empty for bad settings.
    value: ${{ steps.run.outputs.outcome }}
  rung:
    description: The rung of the ladder that won, if one did.
    value: ${{ steps.run.outputs.rung }}
  patch:
    description: The path of the patch.
    value: ${{ steps.run.outputs.patch }}
  summary:
    description: The path of the Markdown account.
    value: ${{ steps.run.outputs.summary }}
  report:
    description: The path of the HTML report.
    value: ${{ steps.run.outputs.report }}
  session:
    description: The session's id.
    value: ${{ steps.run.outputs.session }}
  events:
    description: The path of the session's events, as JSON lines.
    value: ${{ steps.run.outputs.events }}

runs:
  using: composite
  steps:
    - name: Install hicode
      shell: bash
      run: |
        for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
          [ -n "$python" ] || { echo "::error::hicode needs Python 3.11 or newer. Add actions/setup-python."; exit 1; }
          "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
        done
        "$python" -I -m venv "$RUNNER_TEMP/hicode-venv"
        "$RUNNER_TEMP/hicode-venv/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Run hicode
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TASK: ${{ inputs.task }}
        TASK_FILE: ${{ inputs.task-file }}
        HICODE_VERIFY: ${{ inputs.verify }}
        HICODE_ALLOW_FAILING: ${{ inputs.allow-failing }}
        HICODE_PROTECT: ${{ inputs.protect }}
        HICODE_MODEL: ${{ inputs.model }}
        HICODE_BASE_URL: ${{ inputs.base-url }}
        HICODE_MAX_STEPS: ${{ inputs.max-steps }}
        HICODE_MAX_COST: ${{ inputs.max-cost }}
        HICODE_MAX_TIME: ${{ inputs.max-time }}
        HICODE_ATTEMPTS: ${{ inputs.attempts }}
        HICODE_LADDER: ${{ inputs.ladder }}
      run: |
        out=$(mktemp -d "$RUNNER_TEMP/hicode-XXXXXX")
        bin="$RUNNER_TEMP/hicode-venv/bin"
        arguments=(--json --patch "$out/hicode.patch" --summary "$out/summary.md")
        [ -z "$TASK_FILE" ] || arguments+=(--task-file "$TASK_FILE")
        [ -z "$TASK" ] || arguments+=(-- "$TASK")
        # The runner would obey "::" lines in what the model and its commands print.
        pause=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$pause"
        # Without --yes, a runner with no sandbox ends as `denied` rather than running commands unconfined.
        env -u TASK -u GITHUB_TOKEN -u GH_TOKEN "$bin/hicode" run "${arguments[@]}" >"$out/events.jsonl" &
        child=$! status=0
        trap 'kill -TERM "$child"' INT TERM
        wait "$child" || status=$?
        while kill -0 "$child" 2>/dev/null; do wait "$child" || status=$?; done
        echo "::$pause::"
        tail -n 1 "$out/events.jsonl" | "$bin/python" -I -c '
        import json, sys
        result = json.loads(sys.stdin.read() or "{}")
        result["rung"] = "".join(rung["name"] for rung in result.get("rungs", []) if rung["won"])
        for name in ("outcome", "session", "rung"):
            print(name, " ".join(result.get(name, "").split()), sep="=")
        ' >>"$GITHUB_OUTPUT"
        printf '%s\n' "patch=$out/hicode.patch" "summary=$out/summary.md" "events=$out/events.jsonl" >>"$GITHUB_OUTPUT"
        [ ! -f "$out/summary.md" ] || cat "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"
        session=$(sed -n 's/^session=//p' "$GITHUB_OUTPUT" | tail -n 1)
        if [ -n "$session" ] && "$bin/hicode" report "$session" --out "$out/report.html"; then
          echo "report=$out/report.html" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"
    - name: Attach the report
      if: always() && inputs.attach-report == 'true' && steps.run.outputs.report != ''
      uses: actions/upload-artifact@v4
      with:
        name: hicode-report-${{ steps.run.outputs.session }}
        path: ${{ steps.run.outputs.report }}
