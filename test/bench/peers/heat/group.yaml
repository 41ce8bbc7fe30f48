heat_template_version: 2018-08-31

parameters:
  size: {type: number}
  batch: {type: number}
  user_data: {type: string}
  network_id: {type: string}
  image_id: {type: string}

resources:
  group:
    type: OS::Heat::ResourceGroup
    update_policy:
      rolling_update:
        max_batch_size: {get_param: batch}
    properties:
      count: {get_param: size}
      resource_def:
        type: member.yaml
        properties:
          user_data: {get_param: user_data}
          network_id: {get_param: network_id}
          image_id: {get_param: image_id}
