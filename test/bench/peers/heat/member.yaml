heat_template_version: 2018-08-31

parameters:
  user_data: {type: string}
  network_id: {type: string}
  image_id: {type: string}

resources:
  port:
    type: OS::Neutron::Port
    properties:
      network: {get_param: network_id}

  # With no WaitCondition, a batch is done once its servers are ACTIVE.
  server:
    type: OS::Nova::Server
    properties:
      image: {get_param: image_id}
      flavor: "1"
      networks: [{port: {get_resource: port}}]
      user_data_format: RAW
      user_data: {get_param: user_data}
