name: Use the role in containers
on: workflow_dispatch
permissions: {}
jobs:
  kubernetes-mode: # The job's pod has the role already.
    runs-on: dev-pods
    container: public.ecr.aws/sam/build-python3.12:latest # Under the community controller, the image must have tar.
    steps:
      - run: aws s3 ls s3://acme-fixtures

  dind: # Docker passes nothing on by itself.
    runs-on: dev-docker
    container:
      image: public.ecr.aws/aws-cli/aws-cli:latest
      volumes:
        - /var/run/secrets/eks.amazonaws.com/serviceaccount:/var/run/secrets/eks.amazonaws.com/serviceaccount:ro
      options: --group-add 1001 -e AWS_ROLE_ARN -e AWS_WEB_IDENTITY_TOKEN_FILE -e AWS_ROLE_SESSION_NAME -e AWS_REGION
    steps:
      - run: aws s3 ls s3://acme-fixtures

  docker-action: # A docker:// step takes no volumes, so it gets keys that last an hour.
    runs-on: dev-docker
    steps:
      - id: pool
        run: echo "role=$AWS_ROLE_ARN" >> "$GITHUB_OUTPUT"
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          aws-region: eu-west-1
          role-to-assume: ${{ steps.pool.outputs.role }}
          web-identity-token-file: /var/run/secrets/eks.amazonaws.com/serviceaccount/token
      - uses: docker://public.ecr.aws/aws-cli/aws-cli:latest
        with:
          args: s3 ls s3://acme-fixtures
