# For .gitlab-ci.yml. When the tests fail on the default branch, this tries a repair, and opens a merge request only if
# the check then passes. Set these CI/CD variables:
#   HICODE_GIT_URL       where to install hicode from
#   ANTHROPIC_API_KEY    scoped to the environment `repair`
#   PUSH_TOKEN           a token with write_repository, scoped to the environment `propose`, so the model's job lacks it
stages: [test, repair, propose]

default:
  image: python:3.12

test:
  stage: test
  script:
    - pip install -e . pytest
    - python -m pytest 2>&1 | tee test.log
  artifacts:
    when: on_failure
    paths: [test.log]

repair:
  stage: repair
  environment: repair
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: on_failure
  script:
    - pip install -e . pytest
    - python -m venv /opt/hicode && /opt/hicode/bin/pip install "git+$HICODE_GIT_URL"
    # The container is the boundary here; with --yes, hicode goes on where it allows no sandbox inside.
    - >-
      env -u CI_JOB_TOKEN -u CI_REPOSITORY_URL -u CI_REGISTRY_PASSWORD
      /opt/hicode/bin/hicode run "Fix the failure in this log." --task-file test.log --yes
      --verify "python -m pytest" --protect tests/ --protect .gitlab-ci.yml --max-cost 2 --max-time 1800
      --patch /tmp/hicode.patch --summary /tmp/summary.md
    # Reached only on exit 0, which with --verify means verified.
    - mkdir .repair && cp /tmp/hicode.patch /tmp/summary.md .repair/
  artifacts:
    paths: [.repair/]

propose:
  stage: propose
  environment: propose
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: on_failure
  script:
    - test -s .repair/hicode.patch || exit 0
    - git apply --index .repair/hicode.patch
    - printf 'Repair the failing build\n\n' | cat - .repair/summary.md >.repair/message
    - git -c user.name=hicode -c user.email="$GITLAB_USER_EMAIL" commit --file .repair/message
    - >-
      git push -o merge_request.create "https://oauth2:$PUSH_TOKEN@$CI_SERVER_HOST/$CI_PROJECT_PATH.git"
      "HEAD:refs/heads/hicode/repair-$CI_PIPELINE_ID"
